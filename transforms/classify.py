"""Classification: one or more texts, and the id of a class."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.transforms import encode, features, label_check, labels
from tokenmill.transforms.features import Tensors
from tokenmill.transforms.task import Problems
from tokenmill.transforms.vocabulary import Vocabulary


class Classify(labels.LabelledTask):
    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        column, cleaned = self.spec.label, labels.clean_all(columns[self.spec.label])
        if self.analyzed_columns and not self.spec.like and not self.spec.preprocessing_fn:
            distinct, least = cleaned.unique().to_pylist(), label_check.ROWS_TO_JUDGE_A_BATCH
            label_check.refuse_texts(distinct, len(cleaned), least, column)
        return {column: cleaned}, {}

    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        written = inputs[self.spec.label]
        ids = labels.look_up(written, self.names_in_graph(written, folder, labels.order))
        return {**encode.encode_texts(inputs, self.spec, tokenizer), features.LABEL: ids}

    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        return self.label_values(records) < 0

    def label_values(self, records: pa.RecordBatch) -> np.ndarray:
        return records[features.LABEL].values.to_numpy()

    def take_label(self, label: tf.Tensor) -> tf.Tensor:
        if not self.spec.labels or label.dtype != tf.int64:
            raise InputError(
                f"{self.spec.preprocessing_fn} gives the label as a number, which names no class. "
                "Give it as a string, or as an integer id among --labels."
            )
        return tf.where(label < len(self.spec.labels), label, tf.constant(-1, tf.int64))
