"""A vocabulary of characters. A space is one of them, and is written as SentencePiece writes it."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.transforms import by_word, tokenizer_json
from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.by_word import Cut
from tokenmill.transforms.segments import Template
from tokenmill.transforms.vocabulary import SPACE_MARK, Vocabulary


@dataclasses.dataclass(frozen=True)
class Characters(Vocabulary):
    lowercase: bool

    has_subwords = False
    counts_spaces = True

    @property
    def template(self) -> Template:
        return Template()

    @property
    def _normalizer(self) -> BertNormalizer:
        return BertNormalizer(self.lowercase, False, False, False, has_stand_ins=False)

    def _decode(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the normalized code points, their splits, and where their bytes start and end."""
        normalized = self._normalizer.normalize(texts)
        splits, points, starts = tf.raw_ops.UnicodeDecodeWithOffsets(
            input=normalized, input_encoding="UTF-8"
        )
        return tf.where(points == ord(" "), ord(SPACE_MARK), points), splits, starts, starts + 1

    def cut(self, texts: tf.Tensor, with_offsets: bool) -> Cut:
        known = {ord(piece): index for piece, index in self.ids.items() if len(piece) == 1}
        table = np.full(max(known, default=0) + 2, self.unk_id, np.int32)
        table[list(known)] = list(known.values())
        points, splits, starts, ends = self._decode(texts)
        cut = Cut(tf.cast(tf.gather(table, tf.minimum(points, len(table) - 1)), tf.int64), splits)
        if not with_offsets:
            return cut
        cut = cut._replace(starts=starts, ends=ends)
        return by_word.in_raw_characters(cut, texts, self._normalizer.normalize)

    def count(self, texts: tf.Tensor, times: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        points, splits = self._decode(texts)[:2]
        distinct, which = tf.unique(points)
        each = tf.gather(times, by_word.rows_of(splits))
        return by_word.spell(distinct), tf.math.unsorted_segment_sum(each, which, tf.size(distinct))

    def surfaces(self) -> list[bytes]:
        return [piece.replace(SPACE_MARK, " ").encode() for piece in self.pieces]

    @property
    def outer_spaces(self) -> str:
        return "^$"

    def lowercased(self) -> "Characters":
        return dataclasses.replace(self, lowercase=True)

    def parts(self) -> dict[str, Any]:
        spaces = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": "never"}
        apart = {
            "type": "Split",
            "pattern": {"Regex": "."},
            "behavior": "Isolated",
            "invert": False,
        }
        splitter = {"type": "Sequence", "pretokenizers": [spaces | {"split": False}, apart]}
        return tokenizer_json.whole_pieces(self, self._normalizer, splitter) | {"decoder": spaces}

    def files(self, **settings: Any) -> dict[str, bytes]:
        return tokenizer_json.files_with_list(self, self.parts(), settings)
