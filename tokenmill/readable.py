"""A record as a person reads it: its pieces as text, with tags and answers marked in place."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tokenmill import files
from tokenmill.records import Record
from tokenmill.transforms import features

_SPACE_MARK, _CONTINUATION = "▁", "##"
# The text shows these, or they would say nothing to a reader.
_IN_THE_TEXT = {
    *features.padding(0),
    *features.OF_ANSWERS,
    features.TARGET_TEXT,
    features.WINDOW,
    features.LABEL,
}


class Readable:
    """Goes by the files of a dataset's tokenizer, so that it needs no TensorFlow."""

    def __init__(self, folder: str, labels: Sequence[str] | None) -> None:
        self._folder, self._labels = files.join(folder, "tokenizer"), labels
        self._full, config = self._read("tokenizer.json"), self._read("tokenizer_config.json")
        self._specials = {token for role, token in config.items() if role.endswith("_token")}
        self._specials.discard(config.get("unk_token"))
        self._padding = config.get("pad_token")

    def _read(self, name: str) -> dict[str, Any]:
        path = files.join(self._folder, name)
        return json.loads(files.read(path)) if files.exists(path) else {}

    @functools.cached_property
    def _pieces(self) -> dict[int, str]:
        if not self._full:
            return dict(
                enumerate(files.read(files.join(self._folder, "vocab.txt")).decode().split("\n"))
            )
        entries = self._full["model"]["vocab"]
        if isinstance(entries, list):
            return {index: piece for index, (piece, _) in enumerate(entries)}
        return {index: piece for piece, index in entries.items()}

    def show(self, record: Record) -> dict[str, Any]:
        """`spans` are the text's runs, each with its mark or null. `features` are the rest."""
        ids = record.get(features.IDS) or record.get(features.SENTENCE, [])
        ids = ids[: sum(record[features.MASK])] if features.MASK in record else ids
        pieces, spans, values = self._to_pieces(ids), [], {}
        marks = self._find_marks(record, pieces)
        words = self._spell(pieces)
        for start, stop in zip(marks, [*list(marks)[1:], len(pieces)], strict=True):
            spans.append({"text": "".join(words[start:stop]), "mark": marks[start]})
        if label := [v for v in record.get(features.LABEL, []) if not math.isnan(v)]:
            values["label"] = self._name(label[0]) if self._labels else _tidy(label[0])
        if target := self._to_pieces(record.get(features.TARGET_IDS, [])):
            values["target"] = "".join(self._spell(target))
        elif any(record.get(features.TARGET_TEXT, [])):
            values["target"] = record[features.TARGET_TEXT][0]
        if any(record.get(features.WINDOW, [])):
            values["window"] = record[features.WINDOW][0]
        for name in sorted(record.keys() - _IN_THE_TEXT):
            tidy = list(map(_tidy, record[name]))
            values[name] = tidy[0] if len(tidy) == 1 else tidy
        values = {name: value for name, value in values.items() if value is not None}
        return {"text": _in_one_line(spans), "spans": spans, "features": values}

    def _name(self, label: int) -> str | None:
        return self._labels[label] if self._labels and 0 <= label < len(self._labels) else None

    def _to_pieces(self, ids: Sequence[int]) -> list[str]:
        pieces = (self._pieces.get(token, f"<{token}>") for token in ids)
        return [piece for piece in pieces if piece != self._padding]

    def _spell(self, pieces: Sequence[str]) -> list[str]:
        """Gives each piece the space that stands before it, if any."""
        words = []
        for before, piece in zip(["", *pieces], pieces, strict=False):
            if "decoder" in self._full:  # Its pieces mark their own spaces.
                word = piece.replace(_SPACE_MARK, " ")
                is_apart = bool(self._specials & {before, piece}) and not word.startswith(" ")
                words.append(" " * is_apart + word)
            elif piece.startswith(_CONTINUATION) and not self._full:
                words.append(piece.removeprefix(_CONTINUATION))
            else:
                words.append(" " + piece)
        return [word.lstrip() for word in words[:1]] + words[1:]

    def _find_marks(self, record: Record, pieces: Sequence[str]) -> dict[int, str | None]:
        """Where each run starts, in order, and its mark."""
        marks: dict[int, str | None] = {0: None}
        for place, (tag, piece) in enumerate(
            zip(record.get(features.TAGS, []), pieces, strict=False)
        ):
            if tag != features.NO_TAG or piece in self._specials:
                marks[place] = None if self._name(tag) == "O" else self._name(tag)
        start, end = (record.get(name, [0])[0] for name in (features.START, features.END))
        if end > 0:
            marks |= {start: "answer", end + 1: None}
        return marks


def _tidy(value: Any) -> Any:
    """A 32-bit float has about six digits, and JSON has no NaN."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.6g}") if math.isfinite(value) else str(value)


def _in_one_line(spans: Sequence[Mapping[str, Any]]) -> str:
    """As in "[EU](B-ORG) rejects it"."""
    return "".join(
        f"{' ' * text.startswith(' ')}[{text.lstrip()}]({mark})" if mark else text
        for text, mark in ((span["text"], span["mark"]) for span in spans)
    )
