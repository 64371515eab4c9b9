"""From each split's measures to the files in stats/."""

import collections
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2

from tokenmill import files, manifest
from tokenmill.beam_jobs import advice, drift, like, statistics_protos, validate
from tokenmill.beam_jobs.constraints import Domain
from tokenmill.beam_jobs.dataset_job import DatasetJob
from tokenmill.beam_jobs.graph import staged_schema
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.sequences import Sequences
from tokenmill.inspection import STATISTICS
from tokenmill.io import tensors

_UNKNOWN_WORDS = 50


@dataclasses.dataclass
class Result:
    """A split's measures, and its rejected rows by reason and by their empty columns."""

    measures: Measures
    rejected: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    empty: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


def stage(
    results: Mapping[str, Result], contents: manifest.Manifest, job: DatasetJob
) -> dict[str, Any]:
    """Writes the protos in the layout of TFX's artifacts. Returns what statistics.json holds."""
    schema, splits, anomalies, drifts = staged_schema(job), {}, [], {}
    baseline = job.spec.like and json.loads(files.read(job.output.temp(like.BASELINE)))
    for name, result in results.items():
        sequences = _list_sequences(result.measures, schema, job)
        split = splits[name] = _describe(result, sequences, contents["labels"], job)
        split["duplicates"] = _describe_duplicates(name, results)
        if baseline:
            drifts[name] = list(drift.measure(baseline, split, sequences))
        found = list(validate.find_anomalies(name, result.measures, sequences, schema))
        anomalies += found
        protos = {
            f"raw/Split-{name}/FeatureStats.pb": statistics_protos.of_rows(split, result.measures),
            f"Split-{name}/FeatureStats.pb": statistics_protos.of_records(
                result.measures, sequences, schema
            ),
            f"Split-{name}/SchemaDiff.pb": validate.as_proto(found, schema),
        }
        for path, proto in protos.items():
            files.write(
                job.output.staged("stats", path), proto.SerializeToString(deterministic=True)
            )
    statistics = {
        "errors": advice.explain_errors([a for a in anomalies if a.is_error], splits),
        "warnings": [
            *(anomaly.description for anomaly in anomalies if not anomaly.is_error),
            *advice.point_out(splits),
            *(advice.describe_drift(drifts, job.spec.like) if job.spec.like else ()),
        ],
        "splits": splits,
        **({"drift": drifts} if drifts else {}),
    }
    files.write_json(job.output.staged(STATISTICS), statistics)
    return statistics


def _list_sequences(
    measures: Measures, schema: schema_pb2.Schema, job: DatasetJob
) -> dict[str, Sequences]:
    tokenizer = job.tokenizer()[0]
    return {
        name: Sequences(name, measures, Domain.of(schema, name, tokenizer), tokenizer)
        for name in job.task.id_features(tokenizer)
    }


def _describe(
    result: Result, sequences: Mapping[str, Sequences], labels: list[str] | None, job: DatasetJob
) -> dict[str, Any]:
    measures, task = result.measures, job.task
    columns: dict[str, dict[str, Any]] = {}
    for name in job.needs.transform:
        sizes = measures["bytes", name]
        columns[name] = {"empty": result.empty[name] + sizes.where(sizes.values == 0).size}
        if name in task.text_columns:
            columns[name]["characters"] = measures["characters", name].describe()
    values = measures["labels", None]
    counts = dict(zip(values.values.tolist(), values.counts.tolist(), strict=True))
    numbers = None if labels else values.describe()
    return {
        "rows": measures.texts.rows + result.rejected.total(),
        "examples": measures.texts.rows,
        "rejected": dict(sorted(result.rejected.items(), key=lambda item: (-item[1], item[0]))),
        "columns": columns,
        "labels": {n: counts.get(i, 0) for i, n in enumerate(labels)}
        if labels and counts
        else None,
        "label_values": numbers and {"unit": task.LABEL_UNIT, **numbers},
        "sequences": {
            name: {"option": f.limit, **sequences[name].describe(getattr(job.spec, f.limit))}
            for name, f in task.id_features(job.tokenizer()[0]).items()
        },
        "unknown_words": _find_unknown_words(measures, job),
    }


def _describe_duplicates(name: str, results: Mapping[str, Result]) -> dict[str, Any]:
    texts = {split: result.measures.texts for split, result in results.items()}
    own = texts.pop(name)
    return {
        "estimated": any(sketch.is_estimate for sketch in (own, *texts.values())),
        "within": own.count_repeats(),
        "shared_with": {split: own.count_shared(other) for split, other in texts.items()},
    }


def _find_unknown_words(measures: Measures, job: DatasetJob) -> dict[str, Any]:
    """Tokenizes the sampled rows again, with offsets, which the job's own pass is spared."""
    sample, tokenizer = measures.with_unknown, job.tokenizer()[0]
    if sample is None:
        return {"estimated": False, "words": {}}
    texts = job.task.texts(tensors.from_table(sample, job.task.text_columns))
    ids, splits, starts, ends = map(np.asarray, tokenizer.tokenize_with_offsets(texts))
    places, strings = np.flatnonzero(ids == tokenizer.unk_id), [t.decode() for t in texts.numpy()]
    owners = np.searchsorted(splits, places, "right") - 1
    spans = zip(owners.tolist(), starts[places].tolist(), ends[places].tolist(), strict=True)
    words = collections.Counter(strings[owner][start:end][:100] for owner, start, end in spans)
    scale = measures["unknown", None].total / len(sample)
    commonest = sorted(words, key=lambda word: (-words[word], word))[:_UNKNOWN_WORDS]
    return {"estimated": scale > 1, "words": {w: round(words[w] * scale) for w in commonest}}
