"""Regression: one or more texts, and a score."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tokenmill.transforms import encode, features, numbers
from tokenmill.transforms.features import Tensors
from tokenmill.transforms.task import Problems, Task
from tokenmill.transforms.vocabulary import Vocabulary

_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


class Regress(Task):
    OBVIOUS_LABELS = ("label", "score")
    LABEL_UNIT = "score"

    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        labels = columns[self.spec.label]
        written = pc.utf8_trim_whitespace(labels)
        is_unclear = pc.match_substring_regex(written, _THOUSANDS)
        scores = pc.replace_substring(written, ",", ".")
        checked = pc.if_else(pc.match_substring_regex(scores, numbers.PATTERN), scores, "nan")
        is_finite = pc.is_finite(checked.cast(pa.float32()))
        is_bad = pc.and_(pc.invert(is_finite), pc.not_equal(scores, ""))
        return {self.spec.label: pc.if_else(pc.or_(is_bad, is_unclear), labels, scores)}, {
            "the score is not a finite number": is_bad,
            "the score's comma may mark decimals or thousands (write 1.234 or 1234)": is_unclear,
        }

    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        written = inputs[self.spec.label]
        scores = tf.strings.to_number(tf.where(tf.equal(written, ""), "nan", written))
        return {**encode.encode_texts(inputs, self.spec, tokenizer), features.LABEL: scores}

    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        return np.isnan(self.label_values(records))

    def label_values(self, records: pa.RecordBatch) -> np.ndarray:
        return records[features.LABEL].values.to_numpy()

    def take_label(self, label: tf.Tensor) -> tf.Tensor:
        return tf.cast(label, tf.float32)
