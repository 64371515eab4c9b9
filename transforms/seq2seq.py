"""Sequence to sequence: a source text, and the text that a model is to write for it.

input_word_ids   the ids of --prefix and the source
target_ids       the target's ids and the end token, which a target that was cut goes without
target_text      the target as written, which BLEU is measured against
"""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import encode, features, segments, traced
from tokenmill.transforms.features import TARGET_IDS, TARGET_TEXT, TARGET_TOKENS_CUT, Tensors
from tokenmill.transforms.task import IdFeature, Problems, Task
from tokenmill.transforms.vocabulary import Vocabulary
from tokenmill.transforms.wordpiece import SPECIAL_TOKENS

_END = SPECIAL_TOKENS["sep_token"]


class Seq2seq(Task):
    OBVIOUS_TEXT = (("source",), ("text",), ("input",), ("src",))
    OBVIOUS_LABELS = ("target", "output", "summary", "tgt")
    LABEL_OPTION = "target"
    OPTIONS = ("target", "valid_target", "test_target", "prefix", "max_target_length")
    FEATURES = (TARGET_IDS, TARGET_TEXT, TARGET_TOKENS_CUT)

    def settle(self) -> PreprocessSpec:
        spec = super().settle()
        lacks_end = spec.learn_vocab in ("word", "char") and _END not in spec.reserved
        return dataclasses.replace(
            spec,
            max_target_length=spec.max_target_length or spec.max_length,
            reserved=spec.reserved + (_END,) * lacks_end,
        )

    def check_room(self, tokenizer: Vocabulary) -> None:
        spec = self.spec
        if tokenizer.end_id is None:
            raise InputError(
                f"{spec.tokenizer} has no token to end a target with. Learn it with --reserved {_END}."
            )
        least = encode.choose_template(spec, tokenizer).size(len(spec.text)) + len(spec.text)
        if spec.prefix and not spec.learn_vocab:
            least += int(tf.size(tokenizer.tokenize(tf.constant([spec.prefix]))))
        if spec.max_length < least:
            raise InputError(
                f"--prefix fills --max-length {spec.max_length}. Make that {least} or more."
            )

    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        targets = columns[self.spec.label]
        return {self.spec.label: pc.if_else(pc.utf8_is_space(targets), "", targets)}, {}

    @property
    def text_columns(self) -> list[str]:
        return [*self.spec.text, self.spec.label]

    def texts(self, inputs: Tensors) -> tf.Tensor:
        return super().texts(self._prefixed(inputs))

    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        spec, written = self.spec, inputs[self.spec.label]
        source = dict(encode.encode_texts(self._prefixed(inputs), spec, tokenizer))
        del source[features.SEGMENT_IDS]
        # Apart from the source, so that serving needs no target.
        ids, lost = _encode_target(written, tokenizer=tokenizer, most=spec.max_target_length)
        return {
            **source,
            **{name: tf.identity(inputs[name]) for name in spec.keep},  # Without the prefix.
            TARGET_IDS: segments.pad(ids, spec.max_target_length, tokenizer.pad_id)
            if spec.pad
            else ids,
            TARGET_TEXT: tf.identity(written),
            TARGET_TOKENS_CUT: lost,
        }

    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        return np.asarray(pc.binary_length(records[TARGET_TEXT].flatten())) == 0

    def id_features(self, tokenizer: Vocabulary) -> dict[str, IdFeature]:
        assert tokenizer.end_id is not None
        target = IdFeature("max_target_length", TARGET_TOKENS_CUT, (tokenizer.end_id,), True)
        return super().id_features(tokenizer) | {TARGET_IDS: target}

    def tally(self, rows: pa.Table, records: pa.RecordBatch) -> dict[str, int]:
        return {"truncated_targets": int(np.count_nonzero(records[TARGET_TOKENS_CUT].flatten()))}

    def _prefixed(self, inputs: Tensors) -> Tensors:
        first, prefix = self.spec.text[0], self.spec.prefix
        return {**inputs, first: tf.strings.join([prefix, inputs[first]])} if prefix else inputs


@traced.once
def _encode_target(
    texts: tf.Tensor, *, tokenizer: Vocabulary, most: int
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    assert tokenizer.end_id is not None
    template = segments.Template(end=(tokenizer.end_id,))
    ended = segments.combine_segments([tokenizer.tokenize(texts)], template)[0]
    lengths = tf.where(tf.equal(texts, ""), np.int64(0), ended.row_lengths())
    kept = tf.minimum(lengths, most)
    return segments.combine_segments([ended], segments.Template(), kept[:, None])[0], lengths - kept
