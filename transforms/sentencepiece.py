"""SentencePiece in the graph, with the ids that its library gives."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import sentencepiece
import tensorflow as tf
from tensorflow_text.core.pybinds import pywrap_model_converter as converter
from tensorflow_text.python.ops.fast_sentencepiece_tokenizer import (
    gen_fast_sentencepiece_tokenizer as fast_ops,
)
from tensorflow_text.python.ops.sentencepiece_tokenizer import gen_sentencepiece_tokenizer as ops

from tokenmill.transforms import by_word, sentencepiece_json, tokenizer_json
from tokenmill.transforms import sentencepiece_model as proto
from tokenmill.transforms.by_word import Cut
from tokenmill.transforms.segments import Template
from tokenmill.transforms.vocabulary import MAX_WORD_CHARACTERS, SPACE_MARK, Vocabulary

# How a checkpoint numbers the model's pieces and joins segments. Plain keeps the model's own ids.
PLAIN, XLM_ROBERTA, T5 = LAYOUTS = ("plain", "xlm-roberta", "t5")
_XLM_ROBERTA_TOKENS = {
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
}
_WHOLE = {"nbest_size": 0, "alpha": 1.0, "add_bos": False, "add_eos": False, "reverse": False}


@dataclasses.dataclass(frozen=True)
class SentencePiece(Vocabulary):
    model: bytes = dataclasses.field(repr=False)
    layout: str
    lowercase: bool  # Before the model's own normalizer.

    vocabulary_file = "sentencepiece.model"

    @classmethod
    def of(cls, model: bytes, layout: str = PLAIN) -> "SentencePiece":
        library = _open(model)
        pieces = library.id_to_piece(list(range(len(library))))
        roles = {f"{r}_token": getattr(library, f"{r}_id")() for r in ("pad", "unk", "bos", "eos")}
        special = {role: pieces[index] for role, index in roles.items() if index >= 0}
        controls = itertools.compress(pieces, library.is_control(list(range(len(library)))))
        if layout == XLM_ROBERTA:
            special, pieces = _XLM_ROBERTA_TOKENS, [*_XLM_ROBERTA_TOKENS.values(), *pieces[3:]]
        reserved = tuple(token for token in controls if token not in special.values())
        return cls(tuple(pieces), tuple(special.items()), reserved, model, layout, False)

    def followed_by(self, added: Sequence[str]) -> "SentencePiece":
        """With special tokens after the model's pieces."""
        new = (token for token in added if token not in dict(self.special_tokens).values())
        return dataclasses.replace(
            self, pieces=(*self.pieces, *added), reserved=(*self.reserved, *new)
        )

    @functools.cached_property
    def _proto(self) -> Any:
        return proto.Model.FromString(self.model)

    @property
    def template(self) -> Template:
        start, end = ((self.special_id(role),) for role in ("bos_token", "eos_token"))
        first, last = (tuple(i for i in ids if i is not None) for ids in (start, end))
        return {
            PLAIN: Template(first, last, last),
            XLM_ROBERTA: Template(first, last * 2, last, counts_segments=False),
            T5: Template((), last, last, counts_segments=False),
        }[self.layout]

    def cut(self, texts: tf.Tensor, with_offsets: bool) -> Cut:
        def cut_exactly(texts: tf.Tensor) -> Cut:
            given = {"sp_handle": _handle(self.model), "input": self._lower(texts), **_WHOLE}
            if not with_offsets:
                return Cut(*ops.sentencepiece_tokenize_op(**given))
            cut = Cut(*ops.sentencepiece_tokenize_with_offsets_op(**given))
            cut = cut._replace(
                starts=tf.cast(cut.starts, tf.int64), ends=tf.cast(cut.ends, tf.int64)
            )
            return by_word.in_raw_characters(cut, texts, self._lower)

        is_unigram = self._proto.trainer.algorithm == proto.UNIGRAM
        if is_unigram and not with_offsets and self._suits_fast_op():
            # Not by word: rounding settles ties between cuts, so they depend on the words before.
            model = np.frombuffer(converter.convert_sentencepiece_model(self.model), np.uint8)
            found = fast_ops.tf_text_fast_sentencepiece_tokenize(
                model, self._lower(texts), **_WHOLE
            )
            cut = Cut(*found)
        elif self._keeps_words_apart():
            cut = by_word.cut_by_word(texts, cut_exactly, with_offsets)
        else:
            cut = cut_exactly(texts)
        ids = tf.cast(cut.ids, tf.int64)
        if self.layout == XLM_ROBERTA:
            ids = tf.where(ids == 0, tf.constant(self.unk_id, tf.int64), ids + 1)
        return cut._replace(ids=ids, splits=tf.cast(cut.splits, tf.int64))

    def _lower(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.lower(texts, "utf-8") if self.lowercase else texts

    def _has_usual_spaces(self) -> bool:
        rules = self._proto.normalizer
        is_usual = rules.marks_first_word and rules.squeezes_spaces and rules.marks_spaces
        return is_usual and not self._proto.trainer.marks_word_ends

    def _suits_fast_op(self) -> bool:
        """That op takes any model, and is silently wrong for BPE and for these features."""
        kinds = {piece.type for piece in self._proto.pieces}
        is_simple = kinds <= {proto.NORMAL, proto.UNKNOWN, proto.CONTROL}
        return is_simple and self._has_usual_spaces() and bool(self._proto.normalizer.rules)

    def _keeps_words_apart(self) -> bool:
        joins_words = any(SPACE_MARK in piece[1:] or " " in piece for piece in self.pieces)
        return self._has_usual_spaces() and SPACE_MARK in self.ids and not joins_words

    def count(self, texts: tf.Tensor, times: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # A model that knows no word gives each text back as the normalizer left it.
        blank = proto.Model(normalizer=self._proto.normalizer, trainer={"algorithm": proto.WORD})
        blank.pieces.add(piece="<unk>", type=proto.UNKNOWN)
        blank.pieces.add(piece="\ue000")

        def normalize(words: tf.Tensor) -> tf.Tensor:
            handle = _handle(blank.SerializeToString())
            found = ops.sentencepiece_tokenize_op(handle, words, **_WHOLE, out_type=tf.string)
            joined = tf.strings.reduce_join(tf.RaggedTensor.from_row_splits(*found), axis=1)
            return tf.strings.regex_replace(joined, SPACE_MARK, " ")

        texts = self._lower(texts)
        plain = tf.strings.lower(texts) if self._proto.normalizer.name.endswith("_cf") else texts
        normalized = by_word.unless_matching(texts, "[ -~]*", normalize, plain)
        return by_word.split_normalized(normalized, times, MAX_WORD_CHARACTERS)

    def surfaces(self) -> list[bytes]:
        spaced = set(self.specials) - {self.pieces[self.unk_id]}
        in_bytes = {piece.piece for piece in self._proto.pieces if piece.type == proto.BYTE}
        return [
            bytes.fromhex(piece[3:5])  # <0x41>
            if piece in in_bytes
            else (" " + piece if piece in spaced else piece.replace(SPACE_MARK, " ")).encode()
            for piece in self.pieces
        ]

    @property
    def outer_spaces(self) -> str:
        rules = self._proto.normalizer
        return "^ +| +$" if rules.squeezes_spaces else "^ " if rules.marks_first_word else "^$"

    def lowercased(self) -> "SentencePiece":
        return dataclasses.replace(self, lowercase=True)

    def files(self, **settings: Any) -> dict[str, bytes]:
        parts = sentencepiece_json.parts(self, self._proto, self.lowercase)
        scores = "".join(f"{piece.piece}\t{piece.score:g}\n" for piece in self._proto.pieces)
        return {
            self.vocabulary_file: self.model,
            "sentencepiece.vocab": scores.encode(),
            **tokenizer_json.files(self, parts, settings),
        }


@functools.lru_cache(8)
def _open(model: bytes) -> sentencepiece.SentencePieceProcessor:
    library = sentencepiece.SentencePieceProcessor()
    library.load_from_serialized_proto(model)
    return library


def _handle(model: bytes) -> tf.Tensor:
    """The op loads a named model once, so the graph has no resource to track or to initialize."""
    return ops.sentencepiece_op(model=model, shared_name=hashlib.sha256(model).hexdigest())
