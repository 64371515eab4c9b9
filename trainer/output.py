"""The model's folder: whether a run may start, resume or has already finished there.

A finished model stays until its replacement, which trains in a staging folder, is whole.
"""

import json
from typing import Any

from tokenmill import files, manifest, staging
from tokenmill.errors import InputError, listed
from tokenmill.options import flag

_RUN = "checkpoints/run.json"
_LATEST = "checkpoints/checkpoint"
# Only the export writes these, in the last seconds of a run.
_EXPORTED = ("saved_model/", "huggingface/", "report.html")


class Output:
    def __init__(self, name: str, run: dict[str, Any], overwrite: bool) -> None:
        """`run` is all that decides the weights. Refuses a folder that is in use; changes nothing."""
        self.folder, self._run = files.for_output(name), json.loads(json.dumps(run))
        self._staging = staging.Staging(self.folder, "replacement", "model")
        finished = manifest.find(self.folder, "model")
        # Without a manifest, a replacement was cut short as it moved into place.
        self._replaces = overwrite if finished else files.exists(self._staging.staged(_RUN))
        finished = None if self._replaces else finished
        earlier = finished["run"] if finished else None
        if not finished and files.exists(self.path(_RUN)):
            earlier = json.loads(files.read(self.path(_RUN)))
        present = [path for path in files.walk(self.folder) if not path.startswith(_RUN)]
        if earlier is None and present and not self._replaces:
            raise InputError(
                f"{name} holds files that are not a tokenmill model ({listed(present, 3)}). "
                "Give a new or empty folder."
            )
        # A run that stopped before its first checkpoint has left nothing to lose.
        has_work = bool(finished) or files.exists(self.path(_LATEST))
        # An option that an older tokenmill lacked counts as unset.
        changed = [flag(key) for key in self._run if (earlier or {}).get(key) != self._run[key]]
        if has_work and changed and not overwrite:
            raise InputError(
                f"{name} holds a {'finished' if finished else 'half-trained'} model from other "
                f"settings ({listed(changed).replace('--data', 'the dataset')}). "
                "Pass --overwrite to replace it."
            )
        self._resumes, self.is_finished = earlier is not None and not changed, bool(finished)

    def path(self, *names: str) -> str:
        """Where this run keeps a file of the model."""
        if self._replaces:
            return self._staging.staged(*names)
        return files.join(files.unglobbed(self.folder), *names)

    def start(self) -> None:
        if self._replaces:
            self._staging.start()
        if not self._resumes:
            # In this order the folder is always known to be ours, and never resumes the wrong run.
            files.delete(self.path(name) for name in self._written() if name != _RUN)
            with files.refusing_unwritable(self.folder):
                files.write_json(self.path(_RUN), self._run)
        # What a kill left half written.
        files.delete(self.path(name) for name in self._written() if name != files.whole_name(name))

    def finish(self, metrics: dict[str, Any], **contents: Any) -> None:
        files.write_json(self.path("metrics.json"), metrics)
        names = [name for name in self._written() if not name.startswith("checkpoints/best-")]
        contents = manifest.create("model", **contents, run=self._run, files=sorted(names))
        if self._replaces:
            self._staging.publish(names, contents)
            files.delete([self.path(_RUN)])  # What a kill leaves from here on is not to be resumed.
            self._staging.release()
        else:
            manifest.write(self.folder, contents)

    def metrics(self) -> dict[str, Any]:
        return json.loads(files.read(files.join(self.folder, "metrics.json")))

    def _written(self) -> list[str]:
        """This run's files. The pointer to a checkpoint comes first, so that it is the first to go."""
        names = files.walk(self.path().rstrip("/"))
        ours = [n for n in names if n.startswith(_EXPORTED) or _is_usual(n)]
        return sorted(ours, key=lambda name: name != _LATEST)


def _is_usual(name: str) -> bool:
    return staging.is_usual(name, "model") or name.startswith(manifest.FILENAME + ".")
