"""WordPiece in the graph, with the ids that transformers gives."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text
from tensorflow_text.core.pybinds import pywrap_fast_wordpiece_tokenizer_model_builder as builder

from tokenmill.transforms import by_word, tokenizer_json
from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.by_word import Cut
from tokenmill.transforms.segments import Template
from tokenmill.transforms.vocabulary import MAX_WORD_CHARACTERS, Vocabulary

SPECIAL_TOKENS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}


@dataclasses.dataclass(frozen=True)
class WordPiece(Vocabulary):
    normalizer: BertNormalizer

    continuation: ClassVar[str] = "##"

    @property
    def template(self) -> Template | None:
        start, separator = self.special_id("cls_token"), self.special_id("sep_token")
        if start is None or separator is None:
            return None
        return Template((start,), (separator,), (separator,))

    def cut(self, texts: tf.Tensor, with_offsets: bool) -> Cut:
        normalizer = self.normalizer
        splitter = tf_text.FastWordpieceTokenizer(model_buffer=tf.constant(self._build_model()))

        def cut_words(words: tf.Tensor) -> Cut:
            if with_offsets:
                normalized = normalizer.normalize(words)
            else:  # TF.Text is right on plain ASCII.
                pattern = r"[ -~\t\n\r]*" if normalizer.split_punctuation else "[[:alnum:]]*"
                plain = tf.strings.lower(words) if normalizer.lowercase else words
                normalized = by_word.unless_matching(words, pattern, normalizer.normalize, plain)
            ids, starts, ends = splitter.tokenize_with_offsets(normalized)
            cut = self._drop_long_words(Cut(ids.values, ids.row_splits, starts.values, ends.values))
            return (
                by_word.in_raw_characters(cut, words, normalizer.normalize) if with_offsets else cut
            )

        return by_word.cut_by_word(texts, cut_words, with_offsets)

    def _drop_long_words(self, cut: Cut) -> Cut:
        """A word of too many characters is one unknown piece. TF.Text's own limit counts bytes."""
        # A piece's characters, below zero if it continues a word.
        mark = self.continuation
        table = [len(mark) - len(p) if p.startswith(mark) else len(p) for p in self.pieces]
        widths = tf.gather(tf.constant(np.array(table, np.int32)), cut.ids)
        is_first = widths >= 0
        words = tf.cumsum(tf.cast(is_first, tf.int32)) - 1
        is_long = tf.gather(tf.math.segment_sum(tf.abs(widths), words) > MAX_WORD_CHARACTERS, words)
        ends = tf.where(is_long, tf.gather(tf.math.segment_max(cut.ends, words), words), cut.ends)
        kept = tf.where(is_first | ~is_long)[:, 0]
        return Cut(
            tf.gather(tf.where(is_long, tf.constant(self.unk_id, tf.int64), cut.ids), kept),
            tf.searchsorted(kept, cut.splits, out_type=tf.int64),
            tf.gather(cut.starts, kept),
            tf.gather(ends, kept),
        )

    def _build_model(self) -> np.ndarray:
        stand_ins, specials = self.normalizer.stand_ins(), set(self.specials)
        private = {"\0", "\ue001", *map(chr, stand_ins.values())}
        # TF.Text refuses empty and repeated pieces. No text can reach those, nor their replacements.
        pieces = [
            (piece if piece in specials else piece.translate(stand_ins))
            if self.ids[piece] == index
            and piece.removeprefix(self.continuation)
            and private.isdisjoint(piece)
            else f"\ue001{index}"
            for index, piece in enumerate(self.pieces)
        ]
        limit, unknown = 4 * MAX_WORD_CHARACTERS + 4, pieces[self.unk_id]
        model = builder.build_fast_wordpiece_model(
            pieces, limit, self.continuation, unknown, False, False
        )
        return np.frombuffer(model, np.uint8)

    def count(self, texts: tf.Tensor, times: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        as_written = dataclasses.replace(self.normalizer, has_stand_ins=False)
        longest = MAX_WORD_CHARACTERS if self.has_subwords else None
        return by_word.split_normalized(as_written.normalize(texts), times, longest)

    def surfaces(self) -> list[bytes]:
        mark = self.continuation
        return [(p[len(mark) :] if p.startswith(mark) else " " + p).encode() for p in self.pieces]

    def lowercased(self) -> "WordPiece":
        return dataclasses.replace(self, normalizer=self.normalizer.lowercased())

    def files(self, **settings: Any) -> dict[str, bytes]:
        config = {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": self.normalizer.lowercase,
            "strip_accents": self.normalizer.strip_accents,
            "tokenize_chinese_chars": self.normalizer.split_chinese,
        }
        return {
            self.vocabulary_file: self.as_lines(),
            **tokenizer_json.config(self, config | settings),
        }
