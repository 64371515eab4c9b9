"""What a cluster asks of the job, tested without one."""

import json
import runpy
import socket

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from samples import ROOT, records, write_csv

import tokenmill
from tokenmill.beam_jobs import clusters, flink, output, runners


@pytest.mark.parametrize(
    ("shared", "refused"),
    [
        ([], "The input /mnt/in.csv"),
        (["/mnt/in.csv"], "--output /mnt/data"),
        (["/mn"], "The input /mnt/in.csv"),
        (["/srv", "/mnt/"], None),
    ],
)
def test_a_remote_flink_takes_only_shared_local_paths(monkeypatch, shared, refused):
    configured = []
    monkeypatch.setattr(flink, "configure", configured.append)  # Which would ask the cluster.
    options = PipelineOptions(runner="Flink", flink_master="flink.test:8081", shared_folder=shared)
    pipeline, sources = runners.make_pipeline(options), ["/mnt/in.csv", ["gs://mill/dev.csv"]]
    if refused:
        with pytest.raises(tokenmill.InputError, match=f"{refused} is on.*--shared_folder"):
            clusters.prepare(pipeline, "/mnt/data", sources)
    else:
        clusters.prepare(pipeline, "/mnt/data", sources)
    assert len(configured) == (refused is None)


def test_a_flink_that_does_not_answer_is_refused(tmp_path, vocab, monkeypatch):
    with socket.socket() as closed, pytest.raises(tokenmill.InputError, match="No Flink job man"):
        closed.bind(("127.0.0.1", 0))
        options = f"--runner FlinkRunner --flink_master 127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("TOKENMILL_BEAM_OPTIONS", options)
        tokenmill.preprocess(
            ROOT / "examples/tickets.csv", tokenizer=vocab, output=tmp_path / "out"
        )
    assert list(tmp_path.iterdir()) == []


def test_the_whole_job_can_be_run_again_until_it_is_released(tmp_path, vocab):
    """Flink repeats finished steps whose results went down with a task manager."""
    source = write_csv(tmp_path / "in.csv", [("good", "pos"), ("bad film", "neg"), ("", "neg")])
    options = {"output": tmp_path / "data", "valid_fraction": 0, "max_rejected": 1}
    transform = tokenmill.Preprocess(train=source, tokenizer=vocab, **options)
    pipeline = runners.make_pipeline(PipelineOptions([]))
    pipeline | transform
    transform.job.output.hold()
    results = []
    for _ in range(2):
        runners.run(pipeline, 0)
        written = (tmp_path / "data").rglob("*")
        results.append(sorted(path for path in written if output.UNFINISHED not in path.parts))
    transform.job.output.release()
    assert results[0] == results[1] == sorted((tmp_path / "data").rglob("*"))
    assert len(records(tmp_path / "data")) == 2


def test_a_late_repeat_of_publishing_changes_nothing(tmp_path):
    place = output.Output.claim(str(tmp_path), False, [], "dataset")
    place.start()
    (staged := tmp_path / place.staged("train-00000-of-00001")).parent.mkdir(parents=True)
    staged.write_text("records")
    manifest = {"format": 1, "kind": "dataset", "labels": ("a", "b")}
    for _ in range(2):
        place.publish([staged.name], manifest)
        place.clean_up()
    with pytest.raises(RuntimeError, match="has lost files"):
        place.publish([staged.name], manifest | {"labels": ["c"]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.json", staged.name]
    assert (tmp_path / staged.name).read_text() == "records"


def test_the_bigquery_example_with_rows_in_bigquerys_place(tmp_path, vocab, monkeypatch):
    rows = [{"text": "good" + " film" * n, "label": n % 2} for n in range(200)]
    tables = {"SELECT 1": [*rows, {"text": None, "label": 1}]}
    monkeypatch.setattr(beam.io, "ReadFromBigQuery", lambda query, **_: beam.Create(tables[query]))
    main = runpy.run_path(str(ROOT / "examples/from_bigquery.py"))["main"]
    main(
        ["--query=SELECT 1", f"--output={tmp_path}", f"--tokenizer={vocab}", "--runner=FnApiRunner"]
    )
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["labels"] == ["0", "1"] and manifest["splits"]["train"]["rejected"] == 1
    assert len(records(tmp_path)) + len(records(tmp_path, "valid")) == 200
