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


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from checkpoints import save_checkpoint

    return save_checkpoint(tmp_path_factory.mktemp("checkpoint"), labels=["neg", "pos"])


@pytest.fixture(scope="session")
def dataset(tmp_path_factory, checkpoint):
    """Pairs: 49 to train on, so that batches of 16 end in one row, and 21 to validate."""
    from checkpoints import reviews

    import tokenmill

    folder = tmp_path_factory.mktemp("dataset")
    tokenmill.preprocess(
        reviews(49),
        valid=reviews(21, seed=1),
        text=["text", "more"],
        keep="id",
        tokenizer=checkpoint,
        max_length=16,
        train_shards=3,
        output=folder,
    )
    return folder
