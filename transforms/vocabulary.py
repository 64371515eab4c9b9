"""What every kind of tokenizer gives the graph: ids, offsets, special tokens and its own files."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tokenmill import files
from tokenmill.transforms.by_word import Cut
from tokenmill.transforms.segments import Template

SPACE_MARK = "▁"
MAX_WORD_CHARACTERS = 100  # BERT's limit, and the most that a learner takes at a time.


@dataclasses.dataclass(frozen=True)
class Vocabulary(abc.ABC):
    """A piece's id is its place in `pieces`; of two equal pieces the later one is used."""

    pieces: tuple[str, ...] = dataclasses.field(repr=False)
    special_tokens: tuple[tuple[str, str], ...]  # By transformers' names for their roles.
    reserved: tuple[str, ...]  # Further special tokens, which have no role.

    vocabulary_file: ClassVar[str] = "vocab.txt"
    has_subwords: ClassVar[bool] = True
    counts_spaces: ClassVar[bool] = False  # Otherwise a text counts as its words do.

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    def special_id(self, *roles: str) -> int | None:
        """The id of the first of these roles that the vocabulary fills."""
        tokens = dict(self.special_tokens)
        return next((self.ids[tokens[r]] for r in roles if tokens.get(r) in self.ids), None)

    @property
    def pad_id(self) -> int:
        return self.special_id("pad_token") or 0

    @property
    def end_id(self) -> int | None:
        return self.special_id("eos_token", "sep_token")

    @property
    def unk_id(self) -> int:
        return self.ids[dict(self.special_tokens)["unk_token"]]

    @property
    def specials(self) -> list[str]:
        tokens = dict.fromkeys([*dict(self.special_tokens).values(), *self.reserved])
        return [token for token in tokens if token in self.ids]

    @property
    @abc.abstractmethod
    def template(self) -> Template | None:
        """How segments are joined, or None if the special tokens for that are missing."""

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """["They're", "great"]  ->  the ids of [[they ' re] [great]]"""
        cut = self._graph.without_offsets(texts)
        return tf.RaggedTensor.from_row_splits(cut.ids, cut.splits, validate=False)

    def tokenize_with_offsets(self, texts: tf.Tensor) -> Cut:
        """Also gives the characters of the raw text that each piece stands for."""
        return self._graph.with_offsets(texts)

    @abc.abstractmethod
    def cut(self, texts: tf.Tensor, with_offsets: bool) -> Cut:
        """The graph code behind both ways to tokenize."""

    @abc.abstractmethod
    def count(self, texts: tf.Tensor, times: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The normalized units to learn from, which may repeat, in texts that came so many times."""

    @abc.abstractmethod
    def surfaces(self) -> list[bytes]:
        """What each piece adds to a text, with a space in front where it starts a word."""

    @property
    def outer_spaces(self) -> str:
        """Matches the spaces that `surfaces` leave around a text, and that it never had."""
        return "^ "

    def surface_table(self) -> tf.Tensor:
        return self._surface_tables[True][:-1]

    def detokenize(self, ids: tf.Tensor | tf.RaggedTensor, special_tokens: bool) -> tf.Tensor:
        """Joins the last axis into texts. Ids past the vocabulary's end add nothing."""
        table = self._surface_tables[special_tokens]
        pieces = tf.gather(table, tf.minimum(ids, len(self.pieces)))
        texts = tf.strings.regex_replace(tf.strings.reduce_join(pieces, -1), self.outer_spaces, "")
        return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Mends stray byte pieces.

    @functools.cached_property
    def _surface_tables(self) -> dict[bool, tf.Tensor]:
        """With and without the special tokens. An unknown piece stands for text, and so stays."""
        every = np.array([*self.surfaces(), b""], object)
        plain = every.copy()
        plain[list({self.ids[token] for token in self.specials} - {self.unk_id})] = b""
        with tf.init_scope():
            return {True: tf.constant(every), False: tf.constant(plain)}

    @abc.abstractmethod
    def lowercased(self) -> "Vocabulary": ...

    @property
    def lowercases(self) -> bool:
        return self == self.lowercased()

    @abc.abstractmethod
    def files(self, **settings: Any) -> dict[str, bytes]:
        """A folder that both tokenmill and AutoTokenizer load. `settings` are for the latter."""

    def save(self, folder: str, **settings: Any) -> None:
        """The last file is tokenizer_config.json."""
        for name, data in self.files(**settings).items():
            files.write(files.join(folder, name), data)

    @functools.cached_property
    def _graph(self) -> "_Graph":
        return _trace(self)

    def as_lines(self) -> bytes:
        return "".join(piece.replace("\n", "\\n") + "\n" for piece in self.pieces).encode()


class _Graph(NamedTuple):
    without_offsets: Callable[[tf.Tensor], Cut]
    with_offsets: Callable[[tf.Tensor], Cut]


@functools.lru_cache(8)
def _trace(vocabulary: Vocabulary) -> _Graph:
    """Built once in a process, for eager calls too, since it holds the whole vocabulary."""
    traced = tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return _Graph(
        traced(lambda texts: vocabulary.cut(texts, False)),
        traced(lambda texts: vocabulary.cut(texts, True)),
    )
