import os

# Before TensorFlow loads: no GPU, so that results do not depend on the machine.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import pytest  # noqa: E402
from samples import PIECES  # noqa: E402


@pytest.fixture(scope="session")
def vocab(tmp_path_factory):
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(PIECES) + "\n")
    return str(path)


@pytest.fixture
def small_sizes(monkeypatch):
    """Makes a few thousand rows take many spans, chunks, parts and shards."""
    from tokenmill.beam_jobs import job

    monkeypatch.setattr(job, "SIZES", job.Sizes(span=3000, part=9000, shard=60000))
