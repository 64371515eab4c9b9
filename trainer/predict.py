"""`tokenmill predict`: one result for each input row, in order, through the served graph."""

import functools
import heapq
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill import files, lists
from tokenmill.errors import InputError
from tokenmill.io import check, columns, corpus, csv, inputs, pipe, tensors, values
from tokenmill.io.reader import Reader, Reject, Rows
from tokenmill.io.table import TableReader
from tokenmill.spec import PredictSpec
from tokenmill.trainer import by_length
from tokenmill.trainer.model import Model
from tokenmill.trainer.task import Task


def predict(model_folder: str, source: Any, spec: PredictSpec) -> Iterator[dict[str, Any]]:
    """Refuses a wrong request at once, and then works as its results are taken."""
    model = Model(model_folder)
    trained = model.manifest["dataset_spec"]
    if spec.text and len(spec.text) != len(trained["text"]):
        raise InputError(
            f"{model.name} takes {len(trained['text'])} --text columns, not {len(spec.text)}."
        )
    model.task.configure(spec, trained)
    texts = list(spec.text or trained["text"])
    readers = [r for r in _open(source, spec, texts, model.task) if not r.is_empty]
    plans = [(reader, *_choose_columns(reader, texts, spec, model)) for reader in readers]
    _ = model.saved  # A damaged model is refused now, too.
    return itertools.chain.from_iterable(_predict_file(model, *plan, spec) for plan in plans)


def _open(source: Any, spec: PredictSpec, texts: list[str], task: Task) -> Iterable[Reader]:
    if type(source) in (list, tuple) and not (source and all(map(_is_path, source))):
        source = _as_table(source, texts, task.TAKES_LISTS)
    if inputs.is_table(source):
        return [TableReader(source, spec, "the input")]
    expected = [*texts, *columns.OBVIOUS_NAMES, *itertools.chain(*task.OBVIOUS_TEXT)]
    found = [pipe.standard_input(spec)] if source == "-" else inputs.list_files(source)
    if len(texts) > 1:
        return [inputs.open_file(file, spec, expected) for file in found]
    return [corpus.open_text_or_table(file, spec, expected, task.TAKES_LISTS) for file in found]


def _is_path(item: Any) -> bool:
    is_name = isinstance(item, str) and item.isprintable() and "://" not in item
    return isinstance(item, os.PathLike) or (is_name and files.exists(item))


def _as_table(rows: Iterable[Any], texts: list[str], takes_lists: bool) -> pa.Table:
    """Takes dicts, texts, or tuples of texts. For a tagger, a tuple holds one text's tokens."""

    def name(row: Any) -> Mapping[str, Any]:
        is_several = isinstance(row, list | tuple) and not takes_lists
        return dict(zip(texts, row if is_several else [row], strict=False))

    dicts = [row if isinstance(row, Mapping) else name(row) for row in rows]
    names = list(dict.fromkeys(itertools.chain(*dicts)))
    return values.dicts_as_text(dicts, names, names if takes_lists else ())


def _choose_columns(
    reader: Reader, texts: list[str], spec: PredictSpec, model: Model
) -> tuple[list[str], list[str]]:
    """The model's own columns where the file has them, or else the obvious ones."""
    has = functools.partial(inputs.has_columns, reader)
    if not spec.text and not has(texts):
        obvious = map(list, (*model.task.OBVIOUS_TEXT, *columns.OBVIOUS_TEXT))
        texts = next((names for names in obvious if len(names) == len(texts) and has(names)), texts)
    usual = dict.fromkeys([*model.task.OBVIOUS_KEEP, *model.manifest["dataset_spec"]["keep"]])
    keep = [name for name in (model.task.OBVIOUS_KEEP if spec.keep else usual) if has([name])]
    keep = list(dict.fromkeys([*keep, *spec.keep]))
    inputs.match_columns(reader, [*texts, *keep])
    return texts, keep


def _predict_file(
    model: Model, reader: Reader, texts: list[str], keep: list[str], spec: PredictSpec
) -> Iterator[dict[str, Any]]:
    whole, names = reader.whole(), list(dict.fromkeys([*texts, *keep]))
    # In a CSV file a tagger's own column spells lists, as it did for training. Others are raw text.
    own = [*model.manifest["dataset_spec"]["text"], *itertools.chain(*model.task.OBVIOUS_TEXT)]
    holds_tokens = model.task.TAKES_LISTS and isinstance(reader, csv.Reader) and texts[0] in own
    for rows in inputs.read_columns(
        reader, whole, names, (), names if model.task.TAKES_LISTS else ()
    ):
        check.check_text(rows, texts)
        if holds_tokens:
            tokens = lists.from_text(rows.table[texts[0]].combine_chunks())
            rows.table = rows.table.set_column(0, texts[0], tokens)
        results = zip(rows.lines, _predict_rows(model, rows, texts, keep, spec), strict=True)
        errors = {r.line: _error(r, reader.file.name, keep) for r in rows.rejects}
        for _, result in heapq.merge(results, sorted(errors.items())):
            yield result


def _error(reject: Reject, source: str, keep: list[str]) -> dict[str, Any]:
    carried = {name: reject.row[name] for name in keep} if isinstance(reject.row, dict) else {}
    return _with(carried, {"error": reject.reason, "file": source, "line": reject.line})


def _predict_rows(
    model: Model, rows: Rows, texts: list[str], keep: list[str], spec: PredictSpec
) -> Iterator[dict[str, Any]]:
    serve, window = model.task.predictor(model.saved), spec.batch_size * by_length.BATCHES_SORTED

    def answer(table: pa.Table, places: np.ndarray) -> list[dict[str, Any]]:
        served = serve(*(tensors.from_texts(table[name].take(places)) for name in texts))
        return model.task.as_rows({name: value.numpy() for name, value in served.items()}, spec)

    for start in range(0, len(rows.table), window):
        table = rows.table.slice(start, window)
        lengths = np.sum([pc.binary_length(table[name]).to_numpy() for name in texts], axis=0)
        answers = by_length.map_batches(functools.partial(answer, table), lengths, spec.batch_size)
        carried = map(check.show, table.select(keep).to_pylist()) if keep else [{}] * len(table)
        yield from map(_with, carried, answers)


def _with(carried: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    """A kept column that has a result's name goes by `input_` and that name."""
    taken = {*result, "error"}
    return {f"input_{k}" if k in taken else k: v for k, v in carried.items()} | result
