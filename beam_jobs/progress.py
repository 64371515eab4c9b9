"""A progress bar for a local job. It watches the temporary files, so it works for any workers."""

import contextlib
import os
import threading
from collections.abc import Iterator

from tokenmill import console, files
from tokenmill.beam_jobs.job import Job


@contextlib.contextmanager
def showing_progress(job: Job) -> Iterator[None]:
    with console.progress_bar() as bar:
        done, task = threading.Event(), bar.add_task("Reading", total=None)

        def watch() -> None:
            while not done.wait(0.25):
                with contextlib.suppress(OSError):  # Files come and go.
                    description, completed, total = _measure(job)
                    bar.update(task, description=description, completed=completed, total=total)

        watcher = threading.Thread(target=watch, daemon=True)
        if not bar.disable and files.is_local(job.output.folder):
            watcher.start()
        try:
            yield
        finally:
            done.set()


def _measure(job: Job) -> tuple[str, float, float]:
    spooled = sum(entry.stat().st_size for entry in os.scandir(job.output.temp("spool")))
    parts = len(files.walk(job.output.temp("parts")))
    if not parts:
        return f"Read {spooled / 1e6:,.0f} MB", 0.15 * min(1, spooled / max(1, job.input_bytes)), 1
    return (
        "Tokenizing",
        0.15 + 0.8 * min(1, parts / (spooled / job.sizes.part + len(job.splits))),
        1,
    )
