"""The statistics as the protos that TFDV and TFX read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tokenmill.beam_jobs.constraints import token_of
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.sequences import Sequences
from tokenmill.beam_jobs.tallies import Tally

_Feature = statistics_pb2.FeatureNameStatistics
_TYPES = {
    schema_pb2.BYTES: _Feature.STRING,
    schema_pb2.INT: _Feature.INT,
    schema_pb2.FLOAT: _Feature.FLOAT,
}
_BUCKETS = 10
_RANKS = 200


def of_rows(split: Mapping[str, Any], measures: Measures) -> Any:
    """The input's columns, in which an empty value counts as missing."""
    dataset = statistics_pb2.DatasetFeatureStatistics(num_examples=split["examples"])
    for name in split["columns"]:
        sizes = measures["bytes", name]
        filled = sizes.where(sizes.values > 0)
        common = _common(Tally(np.array([1]), np.array([filled.size])), sizes.size - filled.size)
        feature = dataset.features.add(
            path={"step": [name]},
            type=_Feature.STRING,
            string_stats={"common_stats": common, "avg_length": filled.mean},
        )
        if (characters := measures["characters", name]).size:
            feature.custom_stats.add(name="characters", histogram=_quantiles(characters))
    return statistics_pb2.DatasetFeatureStatisticsList(datasets=[dataset])


def of_records(
    measures: Measures,
    sequences: Mapping[str, Sequences],
    schema: schema_pb2.Schema,
) -> Any:
    records = next(iter(sequences.values())).lengths.size
    dataset = statistics_pb2.DatasetFeatureStatistics(num_examples=records)
    for stored in schema.feature:
        values, common = measures["values", stored.name], _common(measures["sizes", stored.name])
        feature = dataset.features.add(path={"step": [stored.name]})
        feature.type = _TYPES[stored.type]
        if stored.name in sequences:
            feature.string_stats.MergeFrom(_categorical(values, common))
            feature.custom_stats.add(name="nl_statistics").any.Pack(_of_ids(sequences[stored.name]))
        elif stored.type == schema_pb2.BYTES:
            feature.string_stats.MergeFrom(
                statistics_pb2.StringStatistics(common_stats=common, avg_length=values.mean)
            )
        else:
            feature.num_stats.MergeFrom(_numeric(values, common))
    return statistics_pb2.DatasetFeatureStatisticsList(datasets=[dataset])


def _common(sizes: Tally, missing: int = 0) -> statistics_pb2.CommonStatistics:
    return statistics_pb2.CommonStatistics(
        num_non_missing=sizes.size,
        num_missing=missing,
        min_num_values=sizes.percentile(0),
        max_num_values=sizes.percentile(100),
        avg_num_values=sizes.mean,
        tot_num_values=sizes.total,
        num_values_histogram=_quantiles(sizes),
    )


def _numeric(values: Tally, common: Any) -> statistics_pb2.NumericStatistics:
    counts, edges = np.histogram(values.values, _BUCKETS, weights=values.counts)
    even = _histogram(edges.tolist(), counts, statistics_pb2.Histogram.STANDARD)
    even.num_nan = common.tot_num_values - values.size
    return statistics_pb2.NumericStatistics(
        common_stats=common,
        mean=values.mean,
        std_dev=values.deviation,
        num_zeros=values.where(values.values == 0).size,
        min=values.percentile(0),
        median=values.percentile(50),
        max=values.percentile(100),
        histograms=[even, _quantiles(values)],
    )


def _categorical(ids: Tally, common: Any) -> statistics_pb2.StringStatistics:
    """TFDV takes ids for categories, and spells them as numbers."""
    names = ids.values.astype(str)
    order = np.argsort(-ids.counts, kind="stable")[:_RANKS]
    commonest = dict(zip(names[order].tolist(), ids.counts[order].tolist(), strict=True))
    return statistics_pb2.StringStatistics(
        common_stats=common,
        unique=len(names),
        avg_length=Tally(np.char.str_len(names), ids.counts).mean,
        top_values=[{"value": name, "frequency": n} for name, n in commonest.items()][:20],
        rank_histogram=_ranks(commonest),
    )


def _ranks(counts: Mapping[str, int]) -> statistics_pb2.RankHistogram:
    return statistics_pb2.RankHistogram(
        buckets=[
            {"low_rank": rank, "high_rank": rank, "label": name, "sample_count": count}
            for rank, (name, count) in enumerate(counts.items())
        ]
    )


def _of_ids(sequences: Sequences) -> statistics_pb2.NaturalLanguageStatistics:
    lengths = sequences.lengths
    found = statistics_pb2.NaturalLanguageStatistics(
        feature_coverage=sequences.coverage,
        avg_token_length=sequences.widths.mean,
        token_length_histogram=_quantiles(sequences.widths),
        min_sequence_length=lengths.percentile(0),
        max_sequence_length=lengths.percentile(100),
        sequence_length_histogram=_quantiles(lengths),
        rank_histogram=_ranks(sequences.commonest(_RANKS)),
    )
    for rule in sequences.domain.proto.token_constraints:
        token, is_named = token_of(rule, sequences.tokenizer) or 0, rule.HasField("string_value")
        holding = sequences.holding(token)
        found.token_statistics.add(
            **{"string_token": rule.string_value} if is_named else {"int_token": token},
            frequency=holding.total,
            fraction_of_sequences=holding.size / max(lengths.size, 1),
            per_sequence_min_frequency=sequences.per_sequence(token).percentile(0),
            per_sequence_avg_frequency=holding.mean,
            per_sequence_max_frequency=holding.percentile(100),
        )
    return found


def _quantiles(tally: Tally) -> statistics_pb2.Histogram:
    edges = [tally.percentile(100 * step // _BUCKETS) for step in range(_BUCKETS + 1)]
    return _histogram(edges, [tally.size / _BUCKETS] * _BUCKETS, statistics_pb2.Histogram.QUANTILES)


def _histogram(edges: list[float], counts: Any, kind: int) -> statistics_pb2.Histogram:
    buckets = zip(edges, edges[1:], counts, strict=False)
    return statistics_pb2.Histogram(
        buckets=[{"low_value": a, "high_value": b, "sample_count": n} for a, b, n in buckets],
        type=kind,
    )
