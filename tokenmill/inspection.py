"""`tokenmill inspect`: what a stored dataset holds, and whether its shards are whole."""

import itertools
import json
from typing import Any

from tokenmill import files, manifest, records
from tokenmill.errors import InputError, listed
from tokenmill.readable import Readable
from tokenmill.spec import InspectSpec

STATISTICS = "stats/statistics.json"


def inspect(data: str, spec: InspectSpec) -> dict[str, Any]:
    folder = files.absolute(data)
    contents = manifest.read(folder, "dataset")
    return {
        "verified_shards": verify(folder, contents) if spec.verify else None,
        "manifest": contents,
        "statistics": read_statistics(folder),
        "rows": sample_rows(folder, contents, spec.split, spec.rows),
    }


def read_statistics(folder: str) -> dict[str, Any] | None:
    path = files.join(files.absolute(folder), STATISTICS)
    try:
        return json.loads(files.read(path)) if files.exists(path) else None
    except ValueError as error:
        raise manifest.damaged(path) from error


def sample_rows(
    folder: str, contents: manifest.Manifest, split: str, count: int
) -> list[dict[str, Any]]:
    """The split's first records. Those of the training split are in random order."""
    first = itertools.islice(records.read(folder, contents, split), count)
    return list(map(Readable(folder, contents["labels"]).show, first))


def verify(folder: str, contents: manifest.Manifest) -> int:
    """Returns how many shards there are, once all have their checksums and no file is missing."""
    present = set(files.walk(folder))
    shards = [shard for split in contents["splits"].values() for shard in split["files"]]

    def is_changed(shard: dict[str, Any]) -> bool:
        return files.checksum(files.join(folder, shard["name"])) != shard["sha256"]

    expected = {*contents.get("files", []), *(shard["name"] for shard in shards)}
    found = [shard for shard in shards if shard["name"] in present]
    changed = itertools.compress(found, files.each(is_changed, found, folder))
    # A reader that takes train-* would pick these up.
    strays = (name for name in present - expected if name.split("-")[0] in contents["splits"])
    faults = {
        "Missing": sorted(expected - present),
        "Changed": [shard["name"] for shard in changed],
        "Not in the manifest": sorted(name for name in strays if "-of-" in name),
    }
    if lines := [f"  {fault}: {listed(names)}" for fault, names in faults.items() if names]:
        problem = f"{folder} does not match its manifest. Copy or preprocess it again."
        raise InputError("\n".join([problem, *lines]))
    return len(shards)
