"""WordPiece in the graph, with the ids that transformers gives."""

import dataclasses
import functools
import json
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text
from tensorflow_text.core.pybinds import pywrap_fast_wordpiece_tokenizer_model_builder as builder

from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.runs import gather_runs
from tokenmill.transforms.segments import Template

SPECIAL_TOKENS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
_MAX_WORD_CHARACTERS = 100
_NO_PIECE = "\ue000"  # Private use: the normalizer removes it, so no piece can hold it.
_SHORT_WORD = f"[[:alnum:]]{{0,{_MAX_WORD_CHARACTERS}}}"
_PLAIN_ASCII = rf"(?:{_SHORT_WORD}[[:punct:] \t\n\r])*{_SHORT_WORD}"


@dataclasses.dataclass(frozen=True)
class WordPiece:
    """A piece's id is its place in `pieces`; of two equal pieces the later one is used."""

    pieces: tuple[str, ...]
    normalizer: BertNormalizer
    special_tokens: tuple[tuple[str, str], ...] = tuple(SPECIAL_TOKENS.items())

    vocabulary_file = "vocab.txt"

    def special_id(self, role: str) -> int | None:
        token = dict(self.special_tokens)[role]
        is_known = token in self.pieces
        return len(self.pieces) - 1 - self.pieces[::-1].index(token) if is_known else None

    @property
    def pad_id(self) -> int:
        return self.special_id("pad_token") or 0

    @property
    def template(self) -> Template | None:
        start, separator = self.special_id("cls_token"), self.special_id("sep_token")
        if start is None or separator is None:
            return None
        return Template((start,), (separator,), (separator,))

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """["They're", "great"]  ->  the ids of [[they ' re] [great]]"""
        return tf.RaggedTensor.from_row_splits(*_traced(self)(texts), validate=False)

    def files(self) -> dict[str, bytes]:
        """A folder from which both tokenmill and AutoTokenizer load this tokenizer."""
        config = {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": self.normalizer.lowercase,
            "strip_accents": self.normalizer.strip_accents,
            "tokenize_chinese_chars": self.normalizer.split_chinese,
            "split_special_tokens": True,
            **dict(self.special_tokens),
        }
        return {
            self.vocabulary_file: "".join(piece + "\n" for piece in self.pieces).encode(),
            "tokenizer_config.json": json.dumps(config, indent=2).encode(),
        }


@functools.lru_cache(8)
def _traced(tokenizer: WordPiece) -> Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]:
    """tf.Transform traces a preprocessing_fn five times; this part is built once in a process."""
    model = _build_model(tokenizer)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def tokenize(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Nothing reaches across a space, and words repeat: each distinct one is tokenized once.
        places, words, _ = tf.raw_ops.StringSplit(input=texts, delimiter=" ")
        first_words = tf.searchsorted(places[:, 0], tf.range(tf.size(texts, tf.int64) + 1))
        distinct, which = tf.unique(words)
        splitter = tf_text.FastWordpieceTokenizer(model_buffer=tf.constant(model))
        pieces = splitter.tokenize(_normalize(distinct, tokenizer.normalizer))
        ids, splits = gather_runs(pieces.values, pieces.row_splits, which)
        return ids, tf.gather(splits, first_words)

    return tokenize


def _normalize(texts: tf.Tensor, normalizer: BertNormalizer) -> tf.Tensor:
    """TF.Text is right on plain ASCII, so only the other texts pay for the full normalizer."""
    others = tf.where(~tf.strings.regex_full_match(texts, _PLAIN_ASCII))
    words = normalizer.normalize(tf.gather_nd(texts, others))
    words = tf.strings.regex_replace(words, f"[^ ]{{{_MAX_WORD_CHARACTERS + 1},}}", _NO_PIECE)
    plain = tf.strings.lower(texts) if normalizer.lowercase else texts
    return tf.tensor_scatter_nd_update(plain, others, words)


def _build_model(tokenizer: WordPiece) -> np.ndarray:
    stand_ins = tokenizer.normalizer.stand_ins()
    private = {"\0", _NO_PIECE, *map(chr, stand_ins.values())}
    last = {piece: index for index, piece in enumerate(tokenizer.pieces)}
    # TF.Text refuses empty and repeated pieces. No text can reach those, nor their replacements.
    pieces = [
        piece.translate(stand_ins)
        if last[piece] == index and piece.removeprefix("##") and private.isdisjoint(piece)
        else f"\ue001{index}"
        for index, piece in enumerate(tokenizer.pieces)
    ]
    unknown = pieces[last[dict(tokenizer.special_tokens)["unk_token"]]]
    # The limit counts bytes, and is only there to be out of the way of the one on characters.
    limit = 4 * _MAX_WORD_CHARACTERS + 4
    model = builder.build_fast_wordpiece_model(pieces, limit, "##", unknown, False, False)
    return np.frombuffer(model, np.uint8)
