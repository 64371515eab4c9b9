"""A tokenizer for Python programs, over the graph ops that the job runs."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.transforms import segments, tokenizers
from tokenmill.transforms.vocabulary import Vocabulary

_CHARACTERS_AT_A_TIME = 1 << 20


class Token(NamedTuple):
    """`text[start:end]` is what the piece stands for."""

    piece: str
    id: int
    start: int
    end: int


class Tokenizer:
    """Each method takes one text or row, or a batch of them, and answers in kind.

    tokenizer = Tokenizer.load("google-bert/bert-base-uncased")
    tokenizer.encode("Unaffable!")          [14477, 20961, 3468, 999]
    tokenizer.pieces(["Unaffable!", "A"])   [["una", "##ffa", "##ble", "!"], ["a"]]
    tokenizer.decode([14477, 20961, 3468])  "unaffable"
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.pad_id, self.unk_id = vocabulary.special_id("pad_token"), vocabulary.unk_id
        self.bos_id = vocabulary.special_id("bos_token", "cls_token")
        self.eos_id = vocabulary.end_id
        # An unknown piece stands for text, and the other special ones do not.
        self.special_ids = {vocabulary.ids[token] for token in vocabulary.specials} - {self.unk_id}

    @classmethod
    def load(cls, name: Any, lowercase: bool = False) -> "Tokenizer":
        """Takes what `--tokenizer` takes."""
        return cls(tokenizers.load(str(name), lowercase))

    def save(self, folder: Any) -> None:
        """Writes a folder that `load` and transformers' AutoTokenizer open."""
        self.vocabulary.save(str(folder))

    def encode(self, text: Any, special_tokens: bool = False, max_pieces: int | None = None) -> Any:
        """Returns ids. `max_pieces` counts the special tokens, and never cuts one."""
        template = (self.vocabulary.template if special_tokens else None) or segments.Template()
        room = _room(max_pieces, template.size(1))

        def encode(texts: tf.Tensor) -> Iterable[list[int]]:
            ids = self.vocabulary.tokenize(texts)
            if special_tokens or room is not None:
                lengths = None if room is None else tf.minimum(ids.row_lengths(), room)[:, None]
                ids = segments.combine_segments([ids], template, lengths)[0]
            return _rows(ids.values.numpy().tolist(), ids.row_splits)

        return _in_batches(encode, text)

    def pieces(self, text: Any, special_tokens: bool = False, max_pieces: int | None = None) -> Any:
        return self.to_pieces(self.encode(text, special_tokens, max_pieces))

    def tokens(self, text: Any, max_pieces: int | None = None) -> Any:
        """Returns each piece with its id and its character offsets in the raw text."""
        room, pieces = _room(max_pieces, 0), self.vocabulary.pieces

        def locate(texts: tf.Tensor) -> Iterable[list[Token]]:
            cut = self.vocabulary.tokenize_with_offsets(texts)
            ids, starts, ends = (part.numpy().tolist() for part in (cut.ids, cut.starts, cut.ends))
            tokens = list(map(Token, map(pieces.__getitem__, ids), ids, starts, ends))
            return (row[:room] for row in _rows(tokens, cut.splits))

        return _in_batches(locate, text)

    def to_ids(self, pieces: Any) -> Any:
        """A piece that the vocabulary lacks gets `unk_id`."""
        if isinstance(pieces, str):
            return self.vocabulary.ids.get(pieces, self.unk_id)
        return list(map(self.to_ids, pieces))

    def to_pieces(self, ids: Any) -> Any:
        ids = as_lists(ids)
        return list(map(self.to_pieces, ids)) if isinstance(ids, list) else self[ids]

    def decode(self, ids: Any, special_tokens: bool = False) -> Any:
        """Takes a row or a matrix of ids. What normalizing changed, such as case, stays changed."""
        ids = as_lists(ids)
        if not isinstance(ids, list):
            ids = [ids]
        is_matrix = bool(ids) and isinstance(as_lists(ids[0]), list)
        rows = list(map(as_lists, ids)) if is_matrix else [ids]
        flat = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
        self.to_pieces(flat[(flat < 0) | (flat >= len(self))])  # Refuses an id out of range.
        ragged = tf.RaggedTensor.from_row_lengths(flat, list(map(len, rows)), validate=False)
        texts = [t.decode() for t in self.vocabulary.detokenize(ragged, special_tokens).numpy()]
        return texts if is_matrix else texts[0]

    def __len__(self) -> int:
        return len(self.vocabulary.pieces)

    def __iter__(self) -> Iterator[str]:
        return iter(self.vocabulary.pieces)

    def __contains__(self, piece: object) -> bool:
        return piece in self.vocabulary.ids

    def __getitem__(self, key: Any) -> Any:
        """An id gives its piece, and a piece its id."""
        if isinstance(key, str):
            return self.vocabulary.ids[key]
        if not 0 <= key < len(self):
            raise IndexError(f"There is no id {key}: they run from 0 to {len(self) - 1}.")
        return self.vocabulary.pieces[key]


def as_lists(ids: Any) -> Any:
    """Takes arrays and tensors of any library, and tuples."""
    if isinstance(ids, tf.RaggedTensor):
        return ids.to_list()
    if hasattr(ids, "__array__"):
        return np.asarray(ids).tolist()
    return list(ids) if isinstance(ids, tuple | range) else ids


def _room(max_pieces: int | None, specials: int) -> int | None:
    if max_pieces is not None and max_pieces < specials:
        raise InputError(f"A cap of {max_pieces} pieces is too low. Make it {specials} or more.")
    return None if max_pieces is None else max_pieces - specials


def _rows(values: list, splits: tf.Tensor) -> list[list]:
    return [values[start:stop] for start, stop in itertools.pairwise(splits.numpy().tolist())]


def _in_batches(work: Callable[[tf.Tensor], Iterable], text: Any) -> Any:
    def run(texts: Sequence[str]) -> list:
        return list(work(tf.constant(np.array(list(map(str.encode, texts)), object), tf.string)))

    if isinstance(text, str):
        return run([text])[0]
    texts = list(text)
    if strays := [item for item in texts if not isinstance(item, str)]:
        raise InputError(f"A tokenizer takes strings, and got {strays[0]!r}.")
    ends = np.cumsum(list(map(len, texts))) // _CHARACTERS_AT_A_TIME
    bounds = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(texts)]
    if len(bounds) == 2:
        return run(texts)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        batches = pool.map(run, (texts[start:stop] for start, stop in itertools.pairwise(bounds)))
        return list(itertools.chain.from_iterable(batches))
