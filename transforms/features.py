"""The features' names, and what all tasks do alike. A task's module describes its own.

input_word_ids   the ids of the row's segments, with the tokenizer's special ids
input_mask       1 for each id, 0 for padding
segment_ids      the segment that each id came from, counted from 0
label            the class id or the score; -1 or NaN in a split without labels
window           where an example takes several records, each one's number from 0
row              which of the batch's examples a window is from
tokens_cut       how many tokens did not fit
"""

from collections.abc import Mapping

import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import segments
from tokenmill.transforms.vocabulary import Vocabulary
from tokenmill.transforms.windows import Windows

IDS, MASK, SEGMENT_IDS = SEQUENCES = ("input_word_ids", "input_mask", "segment_ids")
LABEL, TOKENS_CUT = "label", "tokens_cut"
WINDOW, ROW = OF_WINDOWS = ("window", "row")
SENTENCE, TAGS, WORD_STARTS = "sentence", "tags", "word_starts"
START, END, TOKEN_STARTS, TOKEN_ENDS, CONTEXT, ANSWERS, ANSWER_SPAN = OF_ANSWERS = (
    "start_position",
    "end_position",
    "token_starts",
    "token_ends",
    "context",
    "answers",
    "answer_span",
)
TARGET_IDS, TARGET_TEXT, TARGET_TOKENS_CUT = "target_ids", "target_text", "target_tokens_cut"
TARGET_MASK = "target_mask"  # Only padded batches have it.
# The graph gives these, and records leave them out.
UNSTORED = (TOKENS_CUT, ROW, WORD_STARTS, ANSWER_SPAN, TARGET_TOKENS_CUT)
NO_TAG = -100
Tensors = Mapping[str, tf.Tensor | tf.RaggedTensor]


def padding(pad_id: int) -> dict[str, int]:
    """The features that have a value for each id, and what pads each."""
    zeros = dict.fromkeys((MASK, SEGMENT_IDS, WORD_STARTS, TOKEN_STARTS, TOKEN_ENDS), 0)
    return {IDS: pad_id, SENTENCE: pad_id, TARGET_IDS: pad_id, TAGS: NO_TAG, **zeros}


def target_mask(ids: tf.Tensor, pad_id: int) -> tf.Tensor:
    """1 up to each row's last id that is not padding: without a pad token, <unk> pads."""
    is_real = tf.cast(ids != pad_id, tf.int64)
    return tf.minimum(tf.cumsum(is_real, axis=1, reverse=True), 1)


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
    template, count = choose_template(spec, tokenizer), len(spec.text)
    # One call for all segments keeps one copy of the vocabulary in the graph.
    tokens = tokenizer.tokenize(tf.concat([inputs[name] for name in spec.text], axis=0))
    rows = tf.size(inputs[spec.text[0]], tf.int64)
    parts = [_rows(tokens, rows * index, rows * (index + 1)) for index in range(count)]
    lengths = tf.stack([part.row_lengths() for part in parts], axis=1)
    kept = segments.longest_first(lengths, spec.max_length - template.size(count))
    joined = sequences(*segments.combine_segments(parts, template, kept))
    return complete(joined, tf.reduce_sum(lengths - kept, axis=1), inputs, spec, tokenizer)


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
