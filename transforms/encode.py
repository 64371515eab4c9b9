"""From a row's texts to the features that all tasks have."""

import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import segments, traced
from tokenmill.transforms.features import (
    IDS,
    MASK,
    ROW,
    SEGMENT_IDS,
    TOKENS_CUT,
    WINDOW,
    Tensors,
    padding,
)
from tokenmill.transforms.vocabulary import Vocabulary
from tokenmill.transforms.windows import Windows


def choose_template(spec: PreprocessSpec, tokenizer: Vocabulary) -> segments.Template:
    """Also refuses settings under which a text could get no room."""
    template = tokenizer.template
    if spec.no_special_tokens:
        template = segments.Template(counts_segments=not template or template.counts_segments)
    if template is None:
        raise InputError(
            f"{spec.tokenizer} lacks [CLS] or [SEP]. Add them, or pass --no-special-tokens."
        )
    least = template.size(len(spec.text)) + len(spec.text)
    if spec.max_length < least:
        raise InputError(
            f"--max-length {spec.max_length} leaves no room for the text. Make it {least} or more."
        )
    return template


def encode_texts(inputs: Tensors, spec: PreprocessSpec, tokenizer: Vocabulary) -> Tensors:
    """Gives a record for each row, with all its features but the label."""
    texts, template = [inputs[name] for name in spec.text], choose_template(spec, tokenizer)
    joined, lost = _join(texts, tokenizer=tokenizer, template=template, most=spec.max_length)
    return complete(joined, lost, inputs, spec, tokenizer)


@traced.once
def _join(
    texts: list[tf.Tensor], *, tokenizer: Vocabulary, template: segments.Template, most: int
) -> tuple[Tensors, tf.Tensor]:
    # One call for all segments keeps one copy of the vocabulary in the graph.
    tokens, rows = tokenizer.tokenize(tf.concat(texts, axis=0)), tf.size(texts[0], tf.int64)
    parts = [_rows(tokens, rows * index, rows * (index + 1)) for index in range(len(texts))]
    lengths = tf.stack([part.row_lengths() for part in parts], axis=1)
    kept = segments.longest_first(lengths, most - template.size(len(texts)))
    joined = sequences(*segments.combine_segments(parts, template, kept))
    return joined, tf.reduce_sum(lengths - kept, axis=1)


def sequences(ids: tf.RaggedTensor, segment_ids: tf.RaggedTensor) -> dict[str, tf.RaggedTensor]:
    return {IDS: ids, MASK: ids.with_values(tf.ones_like(ids.values)), SEGMENT_IDS: segment_ids}


def complete(
    by_id: Tensors,
    tokens_cut: tf.Tensor,
    inputs: Tensors,
    spec: PreprocessSpec,
    tokenizer: Vocabulary,
    windows: Windows | None = None,
) -> Tensors:
    """Pads the features that go by id, if that is asked for, and adds the kept columns."""
    if spec.pad:
        values = padding(tokenizer.pad_id)
        by_id = {name: segments.pad(by_id[name], spec.max_length, values[name]) for name in by_id}
    if windows is None:
        return {**by_id, TOKENS_CUT: tokens_cut, **{n: tf.identity(inputs[n]) for n in spec.keep}}
    return {
        **by_id,
        TOKENS_CUT: windows.first_only(tokens_cut),
        WINDOW: windows.numbers,
        ROW: windows.rows,
        **{name: tf.gather(inputs[name], windows.rows) for name in spec.keep},
    }


def _rows(ragged: tf.RaggedTensor, start: tf.Tensor, stop: tf.Tensor) -> tf.RaggedTensor:
    """`ragged[start:stop]`, in a tenth of the ops."""
    splits = ragged.row_splits[start : stop + 1]
    values = ragged.values[splits[0] : splits[-1]]
    return tf.RaggedTensor.from_row_splits(values, splits - splits[0], validate=False)
