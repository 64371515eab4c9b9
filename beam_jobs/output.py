"""The output folder: whose files it holds, and how a staged dataset takes its place there.

A file is ours if the manifest lists it or, while there is no manifest, the mark does. No other
file is ever deleted or replaced.
"""

import dataclasses
import json
import re
import uuid
from collections.abc import Collection, Iterable

from tokenmill import files, manifest
from tokenmill.errors import InputError, listed

# While this folder exists the output is unfinished, and known to be ours.
UNFINISHED = "_tokenmill_unfinished"
# Names the one run that may write, and the files that runs have put in place.
_MARK = f"{UNFINISHED}/mark.json"
_HELD = "held/README"
# What a failed job leaves to be read.
_FINDINGS = ("rejects/", "stats/", "report.html")
_TOKENIZER = r"(vocab\.txt|tokenizer(_config)?\.json|sentencepiece\.(model|vocab))"
_REJECTS = r"rejects/(train|valid|test)-[\w-]+\.jsonl"
# The files of a stored result that does not list them.
_USUAL_FILES = {
    "dataset": (
        r"(train|valid|test)-\d{5}-of-\d{5}",
        _REJECTS,
        f"tokenizer/{_TOKENIZER}",
        r"tags\.json",
        r"(transformed_)?metadata/(schema\.pbtxt|asset_map)",
        r"transform_fn/(saved_model\.pb|fingerprint\.pb|variables/variables\.[\w-]+|assets/[\w.]+)",
    ),
    "vocabulary": (_TOKENIZER, _REJECTS),
    "embedding": (_TOKENIZER, r"vectors\.npy"),
}


@dataclasses.dataclass(frozen=True)
class Output:
    folder: str
    run: str
    kind: str  # What the manifest calls the result.

    @classmethod
    def claim(cls, name: str, overwrite: bool, inputs: Iterable[str], kind: str) -> "Output":
        """Refuses a folder that we may not write to. Changes nothing."""
        output = cls(files.for_output(name, inputs), uuid.uuid4().hex, kind)
        if manifest.find(output.folder, kind):
            if not overwrite:
                raise InputError(f"{name} holds a finished {kind}. Pass --overwrite to replace it.")
            return output
        present = files.walk(output.folder)
        own = {path for path in present if path.startswith(UNFINISHED + "/")}
        foreign = sorted(set(present) - own - (output._find_ours() if own else set()))
        # Other files may have stood beside a dataset whose replacement was cut short.
        if foreign and (manifest.FILENAME in foreign or not (own and overwrite)):
            raise InputError(
                f"{name} holds files that tokenmill did not write ({listed(foreign, 3)}). "
                "Give a new or empty folder."
            )
        return output

    def temp(self, *names: str) -> str:
        return self._path(UNFINISHED, self.run, *names)

    def staged(self, *names: str) -> str:
        """Where a file of the dataset waits until all are ready."""
        return self.temp("dataset", *names)

    def start(self) -> None:
        """Takes the folder over, and clears the temporary files of earlier runs."""
        is_started = files.is_folder(self._path(UNFINISHED))
        try:
            self._write_mark(self._find_ours() if is_started else ())
        except OSError as error:
            raise InputError(f"--output {self.folder} cannot be written: {error}.") from error
        earlier = {path.split("/")[0] for path in files.walk(self._path(UNFINISHED)) if "/" in path}
        for run in earlier:
            files.delete_folder(self._path(UNFINISHED, run))

    def publish(self, names: list[str], contents: manifest.Manifest) -> manifest.Manifest:
        """Puts the staged files in place, and the manifest last. Safe to repeat, even after the end."""
        contents = json.loads(json.dumps(contents | {"files": sorted(names)}))
        if missing := set(names).difference(files.walk(self.staged())):
            if manifest.find(self.folder, self.kind) == contents:
                return contents
            self.check_ownership()
            raise RuntimeError(f"{self.staged()} has lost files: {listed(sorted(missing), 3)}.")
        self._replace_ours(names)
        self.check_ownership()
        manifest.write(self.folder, contents)
        return contents

    def publish_findings(self) -> list[str]:
        """Leaves a failed run's rejects and statistics, never among a finished result's files.

        Returns their paths: the folder `rejects`, the folder `stats` and `report.html`, if staged.
        """
        names = [name for name in self.list_staged() if name.startswith(_FINDINGS)]
        if not (is_finished := self._is_finished()):
            self._replace_ours(names)
        place = self.staged if is_finished else self._path
        return sorted({place(name.split("/")[0]) for name in names})

    def list_staged(self) -> list[str]:
        # A worker that died may have left a partial file, which its retry wrote again.
        return [name for name in files.walk(self.staged()) if name == files.whole_name(name)]

    def check_ownership(self) -> None:
        """Where no lock keeps two runs apart, as in a bucket, the later one wins."""
        if not self._is_owner():
            raise InputError(
                f"Another run has taken over {self.folder}. Give each run its own --output."
            )

    def hold(self) -> None:
        """Keeps the temporary files past the job's last step, until `release`."""
        files.write(self.temp(_HELD), b"")

    def clean_up(self) -> None:
        if not files.exists(self.temp(_HELD)):
            self.release()

    def release(self) -> None:
        files.delete_folder(self.temp())
        if self._is_owner():
            files.delete_folder(self._path(UNFINISHED))

    def discard(self) -> None:
        """After a failure, frees the space of all but the findings and the mark that they are ours."""
        kept = tuple(f"dataset/{name}" for name in _FINDINGS) if self._is_finished() else ()
        present = files.walk(self.temp())
        if any(name.startswith(kept) for name in present):
            files.delete(self.temp(name) for name in present if not name.startswith(kept))
        elif self._is_finished() or not self._find_ours():
            self.release()
        else:
            files.delete_folder(self.temp())

    def _path(self, *names: str) -> str:
        return files.join(self.folder, *names)

    def _is_finished(self) -> bool:
        return files.exists(self._path(manifest.FILENAME))

    def _is_owner(self) -> bool:
        return self._read_mark().get("run") == self.run

    def _read_mark(self) -> dict:
        try:
            return json.loads(files.read(self._path(_MARK)))
        except FileNotFoundError:
            return {}

    def _write_mark(self, names: Iterable[str]) -> None:
        files.write_json(self._path(_MARK), {"run": self.run, "files": sorted(names)})

    def _find_ours(self) -> set[str]:
        """The files in place, but for a whole manifest."""
        present = set(files.walk(self.folder)) - {manifest.FILENAME}
        names = (manifest.find(self.folder, self.kind) or self._read_mark()).get("files")
        if names is None:
            usual = re.compile("|".join(_USUAL_FILES[self.kind]))
            names = filter(usual.fullmatch, map(files.whole_name, present))
        names = {*names, manifest.FILENAME}
        return {name for name in present if files.whole_name(name) in names}

    def _replace_ours(self, names: Collection[str]) -> None:
        """Leaves no manifest. The staged files stay, for a runner that repeats earlier steps."""
        self.check_ownership()
        ours = self._find_ours()
        if taken := set(files.walk(self.folder)).intersection(names) - ours:
            raise InputError(
                f"{self.folder} holds files that tokenmill did not write, under names that it "
                f"needs ({listed(sorted(taken), 3)}). Move them away."
            )
        self._write_mark(ours.union(names))
        files.delete([self._path(manifest.FILENAME)])
        files.delete(map(self._path, ours.difference(names)))
        files.each(lambda name: files.copy(self.staged(name), self._path(name)), names, self.folder)
