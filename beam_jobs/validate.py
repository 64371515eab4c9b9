"""Checks a split's measures against the schema's constraints."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from tokenmill.beam_jobs.constraints import token_of
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.sequences import Sequences
from tokenmill.beam_jobs.tallies import Tally
from tokenmill.summary import as_percent

LOW_COVERAGE = "FEATURE_COVERAGE_TOO_LOW"
SHORT_TOKENS = "FEATURE_COVERAGE_TOO_SHORT_AVG_TOKEN_LENGTH"
# The types of anomaly for too little and too much.
_OF_SIZES = "FEATURE_TYPE_LOW_NUMBER_VALUES", "FEATURE_TYPE_HIGH_NUMBER_VALUES"
_OF_COUNTS = "SEQUENCE_VALUE_TOO_FEW_OCCURRENCES", "SEQUENCE_VALUE_TOO_MANY_OCCURRENCES"
_OF_SHARES = "SEQUENCE_VALUE_TOO_SMALL_FRACTION", "SEQUENCE_VALUE_TOO_LARGE_FRACTION"
_OF_DOMAINS = {
    "int_domain": ("INT_TYPE_SMALL_INT", "INT_TYPE_BIG_INT"),
    "float_domain": ("FLOAT_TYPE_SMALL_FLOAT", "FLOAT_TYPE_BIG_FLOAT"),
}


class Anomaly(NamedTuple):
    split: str
    feature: str
    type: str  # One of AnomalyInfo.Type.
    finding: str
    is_of_unknown: bool = False  # Whether unknown tokens are the cause.

    @property
    def is_error(self) -> bool:
        """The training split alone decides whether the tokenizer fits."""
        return self.split == "train" or self.type not in (LOW_COVERAGE, SHORT_TOKENS)

    @property
    def description(self) -> str:
        return f"In {self.feature} of the {self.split} split, {self.finding}."


def find_anomalies(
    split: str, measures: Measures, sequences: Mapping[str, Sequences], schema: schema_pb2.Schema
) -> Iterator[Anomaly]:
    for feature in schema.feature:
        found = list(_check_values(feature, measures))
        if feature.name in sequences:
            found += _check_ids(sequences[feature.name])
        yield from (Anomaly(split, feature.name, *finding) for finding in found)


def _check_values(feature: schema_pb2.Feature, measures: Measures) -> Iterator[tuple]:
    sizes, values = measures["sizes", feature.name], measures["values", feature.name]
    yield from _check_range(sizes, feature.value_count, "{}", _OF_SIZES, "records have {} values")
    for domain, types in _OF_DOMAINS.items():
        yield from _check_range(values, getattr(feature, domain), "{}", types, "values are {}")
    rules = feature.float_domain
    if (rules.disallow_nan or rules.disallow_inf) and (odd := sizes.total - values.size):
        yield "FLOAT_TYPE_HAS_NAN", f"{odd:,} values are not finite numbers"


def _check_ids(sequences: Sequences) -> Iterator[tuple]:
    domain, tokenizer, records = sequences.domain.proto, sequences.tokenizer, sequences.lengths.size
    if strays := sequences.strays.size:
        yield (
            "INT_TYPE_BIG_INT",
            f"{strays:,} ids are not among the {len(tokenizer.pieces):,} pieces'",
        )
    # The schema holds its limits as 32-bit floats.
    coverage, least = sequences.coverage, domain.coverage.min_coverage
    if coverage is not None and (np.float32(coverage) < least or coverage < least == 1):
        unknown = sequences.tokens.size - sequences.known.size
        finding = f"{unknown:,} tokens are unknown: a coverage of {as_percent(coverage)}"
        yield LOW_COVERAGE, f"{finding}, under the minimum of {100 * least:.4g}%", True
    width, least = sequences.widths.mean, domain.coverage.min_avg_token_length
    if sequences.known.size and np.float32(width) < least:
        yield SHORT_TOKENS, f"tokens average {width:.2f} characters, under the minimum of {least:g}"
    rules = domain.sequence_length_constraints
    yield from _check_range(
        sequences.lengths, rules, "{}_sequence_length", _OF_SIZES, "sequences have {} ids"
    )
    for rule in domain.token_constraints if records else ():
        token = token_of(rule, tokenizer) or 0
        piece, is_unknown = tokenizer.pieces[token], token in sequences.domain.unknown
        counts = sequences.per_sequence(token)
        for kind, finding in _check_range(
            counts, rule, "{}_per_sequence", _OF_COUNTS, "sequences have {}"
        ):
            yield kind, f"{finding} {piece}", is_unknown
        share = np.float32(sequences.holding(token).size / records)
        least, most = _bounds(rule, "{}_fraction_of_sequences")
        if not least <= share <= most:
            wanted = f"at least {least:.1%}" if share < least else f"at most {most:.1%}"
            finding = f"{share:.1%} of the sequences have {piece}, where {wanted} should"
            yield _OF_SHARES[int(share > most)], finding


def _bounds(rules: Any, field: str) -> tuple[float, float]:
    least, most = field.format("min"), field.format("max")
    return (
        getattr(rules, least) if rules.HasField(least) else -np.inf,
        getattr(rules, most) if rules.HasField(most) else np.inf,
    )


def _check_range(
    tally: Tally, rules: Any, field: str, types: tuple[str, str], wording: str
) -> Iterator[tuple[str, str]]:
    least, most = _bounds(rules, field)
    sides = (tally.values < least, f"under {least:g}"), (tally.values > most, f"over {most:g}")
    for kind, (is_outside, bound) in zip(types, sides, strict=True):
        if count := tally.where(is_outside).size:
            yield kind, f"{count:,} of {tally.size:,} {wording.format(bound)}"


def as_proto(found: Iterable[Anomaly], schema: schema_pb2.Schema) -> anomalies_pb2.Anomalies:
    proto = anomalies_pb2.Anomalies(baseline=schema, anomaly_name_format="SERIALIZED_PATH")
    for anomaly in found:
        info, short = (
            proto.anomaly_info[anomaly.feature],
            anomaly.type.replace("_", " ").capitalize(),
        )
        info.path.step[:] = [anomaly.feature]
        info.severity = max(info.severity, info.ERROR if anomaly.is_error else info.WARNING)
        info.short_description = "Multiple errors" if info.reason else short
        info.description = f"{info.description} {anomaly.description}".strip()
        info.reason.add(type=anomaly.type, short_description=short, description=anomaly.description)
    return proto
