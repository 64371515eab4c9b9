"""Checks a dataset's stats/ against what TensorFlow Data Validation finds in its records.

TFDV needs an environment of its own:

    uv run --no-project --python 3.11 --with tensorflow-data-validation==1.16.1 \
        --with apache-beam==2.60.0 --with "setuptools<80" scripts/compare_with_tfdv.py DATA
"""

import json
import math
import sys
from pathlib import Path

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, statistics_pb2

NUMBERS = ("mean", "std_dev", "num_zeros", "min", "max")
COUNTS = ("num_non_missing", "min_num_values", "max_num_values", "tot_num_values")
LANGUAGE = ("feature_coverage", "avg_token_length", "min_sequence_length", "max_sequence_length")
TOKENS = ("frequency", "fraction_of_sequences")
TOKENS += tuple(f"per_sequence_{which}_frequency" for which in ("min", "avg", "max"))


def figures(statistics):
    (dataset,) = statistics.datasets
    found = {"records": dataset.num_examples}

    def add(prefix, message, names):
        found.update({f"{prefix} {name}": getattr(message, name) for name in names})

    for feature in dataset.features:
        name, own = feature.path.step[0], getattr(feature, feature.WhichOneof("stats"))
        add(name, own.common_stats, COUNTS)
        add(name, own, NUMBERS if feature.HasField("num_stats") else ["avg_length"])
        for custom in (c for c in feature.custom_stats if c.name == "nl_statistics"):
            language = statistics_pb2.NaturalLanguageStatistics.FromString(custom.any.value)
            add(name, language, LANGUAGE)
            for token in language.token_statistics:
                add(f"{name} {token.string_token or token.int_token}", token, TOKENS)
            for bucket in language.rank_histogram.buckets[:10]:
                found[f"{name} rank {bucket.low_rank}"] = bucket.sample_count
    return found


def reasons(anomalies):
    return {(name, r.type) for name, info in anomalies.anomaly_info.items() for r in info.reason}


def main(data: Path) -> int:
    schema = tfdv.load_schema_text(str(data / "transformed_metadata/schema.pbtxt"))
    assets = json.loads((data / "transformed_metadata/asset_map").read_text())
    paths = {key: str(data / "transform_fn/assets" / name) for key, name in assets.items()}
    used = {feature.natural_language_domain.vocabulary for feature in schema.feature}
    options = tfdv.StatsOptions(schema=schema, vocab_paths={k: paths[k] for k in used if k})
    faults = 0
    for folder in sorted(data.glob("stats/Split-*")):
        split = folder.name.removeprefix("Split-")
        stored = tfdv.load_stats_binary(str(folder / "FeatureStats.pb"))
        computed = tfdv.generate_statistics_from_tfrecord(
            str(data / f"{split}-*"), stats_options=options
        )
        ours, theirs = figures(stored), figures(computed)
        for key in sorted(ours.keys() | theirs.keys()):
            if not math.isclose(ours.get(key, math.nan), theirs.get(key, math.nan), rel_tol=1e-4):
                faults += 1
                print(f"{split} {key}: {ours.get(key)} here, {theirs.get(key)} in TFDV")
        noted = anomalies_pb2.Anomalies.FromString((folder / "SchemaDiff.pb").read_bytes())
        for statistics in (stored, computed):
            if reasons(found := tfdv.validate_statistics(statistics, schema)) != reasons(noted):
                faults += 1
                print(f"{split}: TFDV finds other anomalies: {dict(found.anomaly_info)}")
        print(f"{split}: compared {len(ours)} figures and {len(reasons(noted))} anomalies")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
