"""The preprocessing job: one pipeline from the input to the manifest."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from tokenmill import options as option_rules
from tokenmill.beam_jobs.deal import deal
from tokenmill.beam_jobs.graph import BuildGraph
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.prepare import prepare
from tokenmill.beam_jobs.publish import Publish
from tokenmill.beam_jobs.read import ReadAndSpool, pipeline_of
from tokenmill.beam_jobs.transform import TransformPart
from tokenmill.spec import SPLITS, PreprocessSpec


class Preprocess(beam.PTransform):
    """Writes a dataset, and yields its manifest. Takes the options of `tokenmill.preprocess`.

    rows | Preprocess(output="data", tokenizer="google-bert/bert-base-cased", text="review")
    {"train": rows, "valid": more_rows} | Preprocess(...)
    pipeline | Preprocess(train="reviews-*.csv", ...)

    The elements of a PCollection are dicts, or Arrow batches or tables.
    """

    SPEC = PreprocessSpec

    def __init__(
        self, *, train: Any = None, valid: Any = None, test: Any = None, **options: Any
    ) -> None:
        super().__init__()
        self._spec = option_rules.build(PreprocessSpec, options)
        given = zip(SPLITS, (train, valid, test), strict=True)
        self._sources = {name: source for name, source in given if source is not None}

    def expand(self, inputs: Any) -> beam.PCollection:
        collections = {"train": inputs} if isinstance(inputs, beam.PCollection) else inputs
        collections = dict(collections) if isinstance(collections, Mapping) else {}
        # Tables are not to be pickled with the transform.
        sources, self._sources = {**self._sources, **collections}, {}
        job, files = prepare(self._spec, sources, pipeline_of(collections or inputs))
        self.job = job

        # Rows wait in temporary files. Only their whereabouts and counts pass between the steps.
        spooled = (collections or inputs) | ReadAndSpool(job, files)
        everything = spooled | beam.combiners.ToList()
        parts = everything | beam.FlatMap(deal, job) | "SpreadParts" >> beam.Reshuffle()
        graph = spooled | BuildGraph(job)
        transform = beam.ParDo(TransformPart(job), beam.pvalue.AsList(graph))
        written, measured = parts | transform.with_outputs(TransformPart.MEASURES, main="written")
        measures = measured | beam.CombinePerKey(Measures.merge)
        return (everything, written, measures, graph) | Publish(job)
