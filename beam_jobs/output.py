"""A job's output folder: whether the job may write there, and what it leaves if it fails."""

import uuid
from collections.abc import Iterable

from tokenmill import files, manifest
from tokenmill.errors import InputError, listed
from tokenmill.staging import UNFINISHED, Staging

_HELD = "held/README"
# What a failed job leaves to be read.
_FINDINGS = ("rejects/", "stats/", "report.html")


class Output(Staging):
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

    def publish_findings(self) -> list[str]:
        """Leaves a failed run's rejects and statistics, never among a finished result's files.

        Returns their paths: the folder `rejects`, the folder `stats` and `report.html`, if staged.
        """
        names = [name for name in self.list_staged() if name.startswith(_FINDINGS)]
        if not (is_finished := self._is_finished()):
            self._replace_ours(names)
        place = (UNFINISHED, self.run, "dataset") if is_finished else ()
        return sorted({self._path(*place, name.split("/")[0]) for name in names})

    def hold(self) -> None:
        """Keeps the temporary files past the job's last step, until `release`."""
        files.write(self.temp(_HELD), b"")

    def clean_up(self) -> None:
        if not files.exists(self.temp(_HELD)):
            self.release()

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

    def free_scratch(self) -> None:
        """After an interrupt. What is staged stays, for a worker may be putting it in place."""
        for name in {path.split("/")[0] for path in files.walk(self.temp())} - {"dataset"}:
            files.delete_folder(self.temp(name))
