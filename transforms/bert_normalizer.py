"""BERT's normalization, exactly as the tokenizers library does it, as a table over code points."""

import dataclasses
import functools
import importlib.resources
import json
import unicodedata

import numpy as np
import tensorflow as tf

from tokenmill.transforms.runs import gather_runs

_SPACE = ord(" ")
_PAGE = 256
_CODE_POINTS = 0x110000
_KEPT, _SET_APART, _REMOVED, _BLANK = range(4)
# BERT removes private-use characters, so those are free to carry meanings of our own.
_STAND_INS = 0xF0000


@functools.cache
def tables() -> dict[str, list[list[int]]]:
    return json.loads(
        importlib.resources.files(__package__).joinpath("bert_characters.json").read_text()
    )


@functools.cache
def _points(table: str) -> set[int]:
    return {point for start, stop in tables()[table] for point in range(start, stop)}


@dataclasses.dataclass(frozen=True)
class BertNormalizer:
    """Turns text into words with spaces between them.

    "Café, 中文"  ->  "cafe ,   中  文 "
    """

    lowercase: bool
    strip_accents: bool
    split_chinese: bool = True
    split_punctuation: bool = True
    has_stand_ins: bool = True

    def lowercased(self) -> "BertNormalizer":
        return dataclasses.replace(self, lowercase=True)

    def tables_set_apart(self) -> list[str]:
        return ["punctuation"] * self.split_punctuation + ["chinese"] * self.split_chinese

    def normalize(self, texts: tf.Tensor) -> tf.Tensor:
        splits, points = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8")
        distinct, places = tf.unique(points)
        normalized, runs = gather_runs(*self._replacements(distinct), places)
        return tf.raw_ops.UnicodeEncode(
            input_values=normalized, input_splits=tf.gather(runs, splits), output_encoding="UTF-8"
        )

    def _replacements(self, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Gives a run of code points for each code point."""
        pages, rules, starts, lengths, pool = map(tf.constant, _rules(self))
        page = tf.gather(pages, points // _PAGE)
        rule = tf.gather(rules, page + points % _PAGE)
        # A character that stays is read from after the pool, where each stands between spaces.
        spaces = tf.fill(tf.shape(points), _SPACE)
        pool = tf.concat([pool, tf.reshape(tf.stack([spaces, points, spaces], 1), [-1])], 0)
        start = tf.gather(starts, rule)
        start += tf.cast(rule <= _SET_APART, tf.int32) * tf.range(0, 3 * tf.size(points), 3)
        splits, sources = tf.raw_ops.RaggedRange(
            starts=start, limits=start + tf.gather(lengths, rule), deltas=1
        )
        return tf.gather(pool, sources), splits

    def stand_ins(self) -> dict[int, int]:
        """Replacements for the characters at which TF.Text would end a word and BERT does not.

        `normalize` applies them to text; a vocabulary must apply them to its pieces.
        """
        ending = _points("split_by_tf_text") if self.has_stand_ins else set()
        joining = sorted(ending.difference(*map(_points, self.tables_set_apart())))
        return {point: _STAND_INS + index for index, point in enumerate(joining)}


@functools.lru_cache(8)
def _rules(normalizer: BertNormalizer) -> list[np.ndarray]:
    """Returns a two-level table from code point to rule, and each rule's run in a pool."""
    punctuation = _points("punctuation") if normalizer.split_punctuation else set()
    stand_ins = normalizer.stand_ins()
    accents = _points("accents") if normalizer.strip_accents else set()
    decomposed = _points("decomposed") if normalizer.strip_accents else set()
    lower = {upper: low for upper, *low in tables()["lowercase"]} if normalizer.lowercase else {}

    rule_of = np.full(_CODE_POINTS, _KEPT, np.int32)
    for table in normalizer.tables_set_apart():
        for start, stop in tables()[table]:
            rule_of[start:stop] = _SET_APART
    outputs: list[list[int]] = [[], [], [], [_SPACE]]
    for point in sorted(accents | decomposed | lower.keys() | stand_ins.keys()):
        text = unicodedata.normalize("NFD", chr(point)) if point in decomposed else chr(point)
        output = []
        for part in (low for c in map(ord, text) if c not in accents for low in lower.get(c, [c])):
            output += [_SPACE, part, _SPACE] if part in punctuation else [stand_ins.get(part, part)]
        outputs.append([_SPACE, *output, _SPACE] if rule_of[point] == _SET_APART else output)
        rule_of[point] = len(outputs) - 1
    for table, rule in (("removed", _REMOVED), ("spaces", _BLANK)):
        for start, stop in tables()[table]:
            rule_of[start:stop] = rule

    distinct: dict[bytes, int] = {}
    pages = [distinct.setdefault(p.tobytes(), len(distinct)) for p in rule_of.reshape(-1, _PAGE)]
    pool = [point for output in outputs for point in output]
    lengths = np.array([len(output) for output in outputs])
    starts = lengths.cumsum() - lengths
    starts[[_KEPT, _SET_APART]], lengths[[_KEPT, _SET_APART]] = (len(pool) + 1, len(pool)), (1, 3)
    rules = np.frombuffer(b"".join(distinct), np.int32)
    return [np.array(a, np.int32) for a in (np.array(pages) * _PAGE, rules, starts, lengths, pool)]
