"""From word counts to a vocabulary of each kind. The sentencepiece library finds the subwords."""

import dataclasses
import functools
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import sentencepiece

from tokenmill.errors import InputError
from tokenmill.transforms import word_counts, wordpiece
from tokenmill.transforms.bert_normalizer import BertNormalizer
from tokenmill.transforms.char import Characters
from tokenmill.transforms.sentencepiece import SentencePiece
from tokenmill.transforms.vocabulary import MAX_WORD_CHARACTERS, SPACE_MARK, Vocabulary
from tokenmill.transforms.word import Words
from tokenmill.transforms.word_counts import Room, WordCounts

_PAD_AND_UNKNOWN = tuple(wordpiece.SPECIAL_TOKENS.items())[:2]
_SENTENCEPIECE_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")
_LITERAL_MARK = "\ue000"  # Stands for a ▁ in WordPiece's text, where that is no space.
_MOST_UNIGRAM_BYTES = 32 << 20


@dataclasses.dataclass(frozen=True)
class Learner:
    kind: str
    size: int  # A ceiling, with the special tokens.
    min_count: int = 1
    lowercase: bool = False
    reserved: tuple[str, ...] = ()
    # False where the input comes as words, which `word` is to keep whole.
    splits_words: bool = True

    @property
    def room(self) -> Room:
        if self.kind in ("word", "char"):
            return Room(2 * self.size, 1 << 62, samples=False)
        entries = min(max(self.size, 20_000), 150_000)
        return Room(10 * entries, 400 * entries, samples=True)

    def blank(self) -> Vocabulary:
        """A vocabulary with the normalizer and the special tokens of the one to be learned."""
        return _learn_from_one_word(
            dataclasses.replace(self, size=len(self.reserved) + 9, min_count=1)
        )

    def learn(self, counts: WordCounts) -> Vocabulary:
        if not counts.characters:
            raise InputError("The input has no text to learn a vocabulary from. Give it some.")
        return {
            "word": self._word,
            "char": self._char,
            "wordpiece": self._wordpiece,
            "unigram": self._sentencepiece,
            "bpe": self._sentencepiece,
        }[self.kind](counts)

    def _word(self, counts: WordCounts) -> Vocabulary:
        words = (
            word
            for word, count in zip(*counts.weighted(self.room), strict=True)
            if count >= self.min_count and len(word) <= MAX_WORD_CHARACTERS
        )
        specials = self._specials(_PAD_AND_UNKNOWN)
        self._require_room(len(specials) + 1, "a word")
        normalizer = BertNormalizer(self.lowercase, False, self.splits_words, self.splits_words)
        return Words(self._fill(specials, words), *self._roles(_PAD_AND_UNKNOWN), normalizer)

    def _char(self, counts: WordCounts) -> Vocabulary:
        pieces = [*self._specials(_PAD_AND_UNKNOWN), *self._alphabet(counts)]
        self._require_room(len(set(pieces)))
        return Characters(self._fill(pieces), *self._roles(_PAD_AND_UNKNOWN), self.lowercase)

    def _wordpiece(self, counts: WordCounts) -> Vocabulary:
        """BPE's merges make the pieces, as in the tokenizers library."""
        roles, alphabet = tuple(wordpiece.SPECIAL_TOKENS.items()), self._alphabet(counts)
        inner = ["##" + character for character in alphabet if character in counts.inner_characters]
        pieces = [*self._specials(roles), *alphabet, *inner]
        self._require_room(len(set(pieces)))
        words, weights = self._sample(counts, alphabet)
        model = _train(
            [word.replace(SPACE_MARK, _LITERAL_MARK) for word in words],
            weights,
            model_type="bpe",
            vocab_size=self.size + len(alphabet) + 4,
            normalization_rule_name="identity",
            split_by_unicode_script=False,
            split_by_number=False,
        )
        merged = (
            (p[1:] if p[0] == SPACE_MARK else "##" + p).replace(_LITERAL_MARK, SPACE_MARK)
            for p in SentencePiece.of(model).pieces[3:]
            if len(p) > 1
        )
        normalizer = BertNormalizer(self.lowercase, strip_accents=False)
        return wordpiece.WordPiece(self._fill(pieces, merged), *self._roles(roles), normalizer)

    def _sentencepiece(self, counts: WordCounts) -> Vocabulary:
        alphabet = self._alphabet(counts)
        reserved = [token for token in self.reserved if token not in _SENTENCEPIECE_TOKENS]
        self._require_room(
            len(_SENTENCEPIECE_TOKENS) + len(reserved) + len({SPACE_MARK, *alphabet})
        )
        words, weights = self._sample(counts, alphabet)
        model = _train(
            words,
            _damp(words, weights) if self.kind == "unigram" else weights,
            model_type=self.kind,
            vocab_size=self.size,
            normalization_rule_name="nmt_nfkc_cf" if self.lowercase else "nmt_nfkc",
            control_symbols=reserved,
            **{f"{role}_id": index for index, role in enumerate(("pad", "unk", "bos", "eos"))},
        )
        return SentencePiece.of(model)

    def _alphabet(self, counts: WordCounts) -> list[str]:
        kept = (c for c, count in counts.characters.items() if count >= self.min_count)
        if alphabet := sorted(kept, key=lambda c: (-counts.characters[c], c)):
            return alphabet
        raise InputError(f"No character comes --min-count {self.min_count} times. Lower it.")

    def _sample(self, counts: WordCounts, alphabet: list[str]) -> tuple[list[str], np.ndarray]:
        """Words that have every character of the alphabet, and no other."""
        words, weights = counts.weighted(self.room)
        if rare := dict.fromkeys(map(ord, counts.characters.keys() - set(alphabet)), " "):
            words = [word.translate(rare) for word in words]
        missed = sorted(set(alphabet).difference(*words))
        return words + missed, np.append(weights, [counts.characters[c] for c in missed]).astype(
            int
        )

    def _specials(self, roles: Iterable[tuple[str, str]]) -> list[str]:
        return list(dict.fromkeys([*dict(roles).values(), *self.reserved]))

    def _roles(self, roles: Iterable[tuple[str, str]]) -> tuple[Any, Any]:
        """The special tokens and the reserved ones. A reserved [CLS] or [SEP] takes up its role."""
        named = dict(roles) | {
            r: t for r, t in wordpiece.SPECIAL_TOKENS.items() if t in self.reserved
        }
        return tuple(named.items()), tuple(t for t in self.reserved if t not in named.values())

    def _fill(self, pieces: Iterable[str], more: Iterable[str] = ()) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*pieces, *more]))[: self.size]

    def _require_room(self, least: int, what: str = "the corpus's characters") -> None:
        if self.size < least:
            remedy = (
                "" if self.kind == "word" else ", or leave rare characters out with --min-count"
            )
            raise InputError(
                f"A vocabulary of {self.size:,} is too small for the special tokens and {what}. "
                f"Make its size at least {least}{remedy}."
            )


@functools.lru_cache(4)
def _learn_from_one_word(learner: Learner) -> Vocabulary:
    table = pa.table([["a"], [0], [1]], word_counts.SCHEMA)
    return learner.learn(WordCounts.of(table, learner.room))


def _damp(words: list[str], weights: np.ndarray) -> np.ndarray:
    """The unigram trainer writes each word out as often as it counts, to find its first pieces.

    A common word ends up as a piece of its own whatever its exact count, so those are shrunk most.
    """
    sizes, shares = np.array([len(word) + 1 for word in words]), weights / np.median(weights)
    shares = np.maximum(shares, weights) if weights @ sizes < _MOST_UNIGRAM_BYTES // 8 else shares
    while True:
        damped = np.minimum(shares, 8 * np.sqrt(shares)).round().clip(1).astype(int)
        if damped @ sizes <= _MOST_UNIGRAM_BYTES or damped.max() == 1:
            return damped
        shares = shares / 2


def _train(words: list[str], weights: np.ndarray, **settings: Any) -> bytes:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{w}\t{n}" for w, n in zip(words, weights.tolist(), strict=True)),
            input_format="tsv",
            model_writer=model,
            character_coverage=1.0,
            hard_vocab_limit=False,
            num_threads=4,  # The number decides how sums round, so it must not follow the machine.
            minloglevel=2,
            **settings,
        )
    except (RuntimeError, ValueError) as error:
        reason = re.sub(r".*\] ", "", str(error))
        raise InputError(f"No vocabulary can be learned with these options: {reason}") from error
    return model.getvalue()
