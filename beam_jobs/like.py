"""--like: the dataset whose graph a job applies, and the options that come with that graph."""

import dataclasses
import json

from tokenmill import files, inspection, manifest
from tokenmill.beam_jobs.needs import Needs
from tokenmill.beam_jobs.output import Output
from tokenmill.errors import InputError
from tokenmill.options import flag
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms.task import Task

# A graph has these built in.
_OF_THE_GRAPH = (
    *("task", "text", "label", "labels", "keep", "preprocessing_fn", "prefix", "tokenizer"),
    *("lowercase", "learn_vocab", "vocab_size", "min_count", "reserved"),
    *("max_length", "max_target_length", "stride", "pad", "no_special_tokens"),
)
_FOLDERS = ("tokenizer", "transform_fn", "metadata", "transformed_metadata")
BASELINE = "baseline.json"


class Original:
    def __init__(self, name: str) -> None:
        self.name, self.folder = name, files.absolute(name)
        self.manifest = manifest.read(self.folder, "dataset")
        self._files = [n for n in files.walk(self.folder) if n.split("/")[0] in _FOLDERS]
        listed = {n for n in self.manifest.get("files", ()) if n.split("/")[0] in _FOLDERS}
        for missing in sorted({*listed, "transform_fn/saved_model.pb"}.difference(self._files)):
            raise InputError(f"--like {name} lacks {missing}. Copy or preprocess it again.")

    def hand_down(self, spec: PreprocessSpec) -> PreprocessSpec:
        """Refuses an option that says otherwise than the graph."""
        theirs, fields = self.manifest["spec"], {f.name: f for f in dataclasses.fields(spec)}
        built_in = {name: theirs.get(name, fields[name].default) for name in _OF_THE_GRAPH}
        for name, value in built_in.items():
            given = getattr(spec, name)
            if given != fields[name].default and _as_json(given) != _as_json(value):
                is_column = name in ("text", "label", "keep")
                raise InputError(
                    f"{flag(name)} is {_as_json(given)}, and the graph of --like {self.name} has "
                    f"{_as_json(value)} built in. "
                    + ("Give the files its column names." if is_column else "Drop one of them.")
                )
        no_header = spec.no_header or (theirs["no_header"] and theirs["text"][0].isdigit())
        return dataclasses.replace(spec, **built_in, no_header=no_header)

    def needs(self, task: Task) -> Needs:
        columns = self.manifest.get("columns", {}).get("transform", task.columns)
        return Needs([], columns, self.manifest.get("own_features", []))

    def stage(self, output: Output) -> None:
        """The two may be on different file systems."""
        for name in self._files:
            files.write(output.staged(name), files.read(files.join(self.folder, name)))
        statistics = inspection.read_statistics(self.folder)
        files.write_json(output.temp(BASELINE), statistics and statistics["splits"]["train"])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
