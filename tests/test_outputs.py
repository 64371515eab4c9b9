"""Which files an output folder takes for its own."""

import pytest

from tokenmill import files
from tokenmill.beam_jobs.output import Output
from tokenmill.errors import InputError
from tokenmill.trainer.output import Output as ModelOutput

OLD = ["tags.json", "tokenizer/vocab.txt", "vectors.npy", "vocab.txt", "vocab.txt.1f.partial"]


@pytest.mark.parametrize(
    ("kind", "kept"),
    [("dataset", OLD[2:]), ("vocabulary", OLD[:3]), ("embedding", OLD[:2])],
)
def test_overwriting_deletes_only_the_files_of_that_kind(tmp_path, kind, kept):
    contents = {"format": 1, "kind": kind}
    files.write_json(f"{tmp_path}/manifest.json", contents)
    for name in OLD:
        files.write(f"{tmp_path}/{name}", b"old")
    output = Output.claim(str(tmp_path), True, [], kind)
    output.start()
    output.publish([], contents)
    output.release()
    assert files.walk(str(tmp_path)) == ["manifest.json", *kept]


def test_a_model_from_before_an_option_is_the_same_while_that_is_unset(tmp_path):
    ModelOutput(str(tmp_path), {"seed": 1}, False).finish({})
    assert ModelOutput(str(tmp_path), {"seed": 1, "layers": None}, False).is_finished
    with pytest.raises(InputError, match=r"other settings \(--layers\)"):
        ModelOutput(str(tmp_path), {"seed": 1, "layers": 2}, False)
