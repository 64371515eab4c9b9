"""How a result waits in its output folder until it is whole, and then takes the old one's place.

A file is ours if the manifest lists it or, while there is no manifest, the mark does. No other
file is ever deleted or replaced.
"""

import dataclasses
import json
import re
from collections.abc import Collection, Iterable

from tokenmill import files, manifest
from tokenmill.errors import InputError, listed

# While this folder exists the output is unfinished, and known to be ours.
UNFINISHED = "_tokenmill_unfinished"
# Names the one run that may write, and the files that runs have put in place.
_MARK = f"{UNFINISHED}/mark.json"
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
    "model": (
        r"metrics\.json",
        r"checkpoints/(run\.json|checkpoint|checkpoint\.tmp\w+|(ckpt|best)-\d+[._].+)",
        r"logs/events\.out\.tfevents\..+",
        r"saved_model/(saved_model\.pb(\.tmp\w+)?|fingerprint\.pb|(variables|assets)/.+)",
        rf"huggingface/({_TOKENIZER}|config\.json|model\.safetensors)",
    ),
}


def is_usual(name: str, kind: str) -> bool:
    return any(re.fullmatch(usual, files.whole_name(name)) for usual in _USUAL_FILES[kind])


@dataclasses.dataclass(frozen=True)
class Staging:
    folder: str
    run: str
    kind: str  # What the manifest calls the result.

    def temp(self, *names: str) -> str:
        return files.join(files.unglobbed(self.folder), UNFINISHED, self.run, *names)

    def staged(self, *names: str) -> str:
        """Where a file of the result waits until all are ready."""
        return self.temp("dataset", *names)

    def start(self) -> None:
        """Takes the folder over, and clears the temporary files of earlier runs."""
        is_started = files.is_folder(self._path(UNFINISHED))
        with files.refusing_unwritable(self.folder):
            self._write_mark(self._find_ours() if is_started else ())
        earlier = {path.split("/")[0] for path in files.walk(self._path(UNFINISHED)) if "/" in path}
        for run in earlier - {self.run}:
            files.delete_folder(self._path(UNFINISHED, run))

    def publish(self, names: list[str], contents: manifest.Manifest) -> manifest.Manifest:
        """Puts the staged files in place, and the manifest last. Safe to repeat, even after the end."""
        contents = json.loads(json.dumps(contents | {"files": sorted(names)}))
        if missing := set(names).difference(files.walk(self.staged())):
            if manifest.find(self.folder, self.kind) == contents:
                return contents
            if self._read_mark():
                self._check_ownership()
            raise RuntimeError(f"{self.staged()} has lost files: {listed(sorted(missing), 3)}.")
        self._replace_ours(names)
        self._check_ownership()
        manifest.write(self.folder, contents)
        return contents

    def list_staged(self) -> list[str]:
        # A worker that died may have left a partial file, which its retry wrote again.
        return [name for name in files.walk(self.staged()) if name == files.whole_name(name)]

    def _check_ownership(self) -> None:
        """Where no lock keeps two runs apart, as in a bucket, the later one wins."""
        if not self._is_owner():
            raise InputError(
                f"Another run has taken over {self.folder}. Give each run its own --output."
            )

    def release(self) -> None:
        files.delete_folder(self.temp())
        if self._is_owner():
            files.delete_folder(self._path(UNFINISHED))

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
        whole = sorted(set(map(files.whole_name, names)))
        files.write_json(self._path(_MARK), {"run": self.run, "files": whole})

    def _find_ours(self) -> set[str]:
        """The files in place, but for a whole manifest."""
        present = set(files.walk(self.folder)) - {manifest.FILENAME}
        names = (manifest.find(self.folder, self.kind) or self._read_mark()).get("files")
        if names is None:
            names = [files.whole_name(name) for name in present if is_usual(name, self.kind)]
        names = {*names, manifest.FILENAME}
        return {name for name in present if files.whole_name(name) in names}

    def _replace_ours(self, names: Collection[str]) -> None:
        """Leaves no manifest. The staged files stay, for a runner that repeats earlier steps."""
        self._check_ownership()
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
