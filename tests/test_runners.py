"""The local runner: how many workers it gets, and how it ends."""

import os

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import DirectOptions

from tokenmill.beam_jobs import runners


@pytest.mark.parametrize(
    ("given", "workers"),
    [
        ({}, 3),
        ({"beam_options": {"job_name": "a"}}, 3),
        ({"direct_num_workers": 1}, 1),
        ({"beam_options": ["--direct_num_workers", "1"]}, 1),
        ({"beam_options": {"direct_num_workers": 1}}, 1),
        ({"direct_num_workers": 2}, 2),
    ],
)
def test_every_core_works_unless_a_number_is_given(monkeypatch, given, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    pipeline = runners.make_pipeline(runners.take_options(dict(given), []))
    runners._local_runner(pipeline.options, 100 << 20)
    assert pipeline.options.view_as(DirectOptions).direct_num_workers == workers


def test_a_small_input_gets_one_worker():
    pipeline = runners.make_pipeline(runners.take_options({}, []))
    runners._local_runner(pipeline.options, 1 << 20)
    assert pipeline.options.view_as(DirectOptions).direct_num_workers == 1


def test_an_interrupt_within_a_step_stays_an_interrupt():
    def interrupt(_):
        raise KeyboardInterrupt

    pipeline = runners.make_pipeline(runners.take_options({}, []))
    pipeline | beam.Create([1]) | beam.Map(abs) | beam.Map(interrupt)
    with pytest.raises(KeyboardInterrupt):
        runners.run(pipeline, 1)
