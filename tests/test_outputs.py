"""Which files an output folder takes for its own."""

import itertools
import os
import shutil

import pytest
from samples import ROOT, records, write_csv

import tokenmill
from tokenmill import files, manifest
from tokenmill.beam_jobs.output import Output
from tokenmill.errors import InputError
from tokenmill.trainer.output import Output as ModelOutput
from tokenmill.writing import writing_to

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


def write_dataset(folder, version, overwrite=True):
    output = Output.claim(str(folder), overwrite, [], "dataset")
    output.start()
    for name in ("shared", f"stats/{version}"):
        files.write(output.staged(name), version.encode())
    output.publish(output.list_staged(), {"format": 1, "kind": "dataset"})
    output.release()


def write_model(folder, version, overwrite=True):
    output = ModelOutput(str(folder), {"seed": version}, overwrite)
    output.start()
    for name in ("checkpoints/checkpoint", "huggingface/shared", f"huggingface/{version}"):
        files.write(output.path(name), version.encode())
    output.finish({})


def contents(folder):
    names = (name for name in files.walk(str(folder)) if not name.startswith("_tokenmill"))
    return {name: (folder / name).read_text() for name in names}


@pytest.mark.parametrize("write", [write_dataset, write_model])
@pytest.mark.parametrize("overwrites", [False, True])
def test_a_kill_before_any_change_to_a_file_loses_nothing(tmp_path, monkeypatch, write, overwrites):
    """A copy of the folder before each change is what a kill there would leave."""
    folder, numbers, copies = tmp_path / "out", itertools.count(), []
    folder.mkdir()
    if overwrites:
        write(folder, "old")
        for name in ("stats/notes.txt", "huggingface/README.md", "train-00000-of-00001"):
            files.write(f"{folder}/{name}", b"mine")
    old = contents(folder)

    def after_copying(change):
        def copy_and_change(*arguments, **keywords):
            copies.append(shutil.copytree(folder, tmp_path / str(next(numbers))))
            return change(*arguments, **keywords)

        return copy_and_change

    with monkeypatch.context() as patch:
        for name in ("replace", "remove", "unlink", "rmdir", "link"):
            patch.setattr(os, name, after_copying(getattr(os, name)))
        write(folder, "new", overwrites)
    new = contents(folder)
    assert "old" not in new.values() and list(new.values()).count("mine") == 3 * overwrites
    states = "".join(
        "o" if contents(c) == old else "n" if contents(c) == new else "-" for c in copies
    )
    assert "-" in states and states == "".join(sorted(states, key="o-n".index))
    for copy, state in zip(copies, states, strict=True):
        assert state != "-" or not (copy / "manifest.json").exists()
        if overwrites and state == "-":  # The old result goes only once the new one is staged.
            assert any(path.read_text() == "new" for path in copy.glob("_tokenmill*/**/new"))
        write(copy, "new", overwrites or state == "n")
        assert contents(copy) == new and not list(copy.glob("_tokenmill*"))


def test_results_that_list_no_files_are_replaced_whole(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/format_1.tar.xz", tmp_path)
    kinds = {"dataset": write_dataset, "model": write_model}
    for kind, write in kinds.items():
        (folder,) = (
            p.parent for p in tmp_path.rglob("manifest.json") if manifest.find(str(p.parent), kind)
        )
        write(folder, "new")
        listed = manifest.read(str(folder), kind)["files"]
        assert files.walk(str(folder)) == sorted([*listed, "manifest.json"])


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    write_dataset(tmp_path, "old")
    (tmp_path / "stats/new").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"did not write.*stats/new"):
        write_dataset(tmp_path, "new")
    assert contents(tmp_path) == before


def test_without_a_lock_the_later_of_two_runs_wins(tmp_path):
    first, second = (Output.claim(str(tmp_path), False, [], "dataset") for _ in range(2))
    for output in (first, second):
        output.start()
    for output in (first, second):
        files.write(output.staged("shard"), output.run.encode())
    with pytest.raises(InputError, match="Another run has taken over"):
        first.publish(["shard"], {"format": 1, "kind": "dataset"})
    first.discard()
    second.publish(["shard"], {"format": 1, "kind": "dataset"})
    assert (tmp_path / "shard").read_text() == second.run


def test_a_folder_takes_one_writer_and_is_not_left_empty(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with writing_to(f"{tmp_path}/a/b"), pytest.raises(InputError, match="Another run is writing"):
        writing_to(f"{tmp_path}/link/b").__enter__()
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("source", ["out/rows.csv", "link/rows.csv", "link", "out/away.csv"])
def test_an_output_that_is_or_holds_an_input_is_refused(tmp_path, source):
    files.write(f"{tmp_path}/out/rows.csv", b"")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    (tmp_path / "out/away.csv").symlink_to(tmp_path / "elsewhere.csv")
    with pytest.raises(InputError, match="holds the input"):
        Output.claim(f"{tmp_path}/out", True, [f"{tmp_path}/{source}"], "dataset")


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    manifest.write(str(tmp_path), {"format": manifest.FORMAT + 1, "kind": "collection"})
    for use in (tokenmill.load_dataset, lambda folder: write_dataset(folder, "new")):
        with pytest.raises(InputError, match="Upgrade tokenmill"):
            use(tmp_path)


def test_paths_may_hold_brackets_spaces_and_accents(tmp_path, checkpoint):
    (folder := tmp_path / "März [2] *").mkdir()
    source = write_csv(folder / "rows [1].csv", [("good", "pos"), ("bad", "neg")])
    data, model = folder / "data [a]", folder / "model [b]"
    tokenmill.preprocess(source, valid=source, tokenizer=checkpoint, output=data)
    assert len(records(data)) == 2
    tokenmill.train(data, output=model, max_steps=1)
    assert tokenmill.evaluate(model, data)["examples"] == 2
