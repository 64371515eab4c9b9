"""Times a whole process, and watches the memory of all that it starts."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
TOKENMILL = [sys.executable, "-m", "tokenmill"]
PEERS = Path(__file__).parent / "peers"
DATA = Path(os.environ.get("TOKENMILL_DATA", ROOT.parent / "shared" / "data"))


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def run(*command: object, may_fail: bool = False) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        os.sync()  # The last run's writes are not this one's to wait for.
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode and not may_fail:
            raise subprocess.SubprocessError(f"{command} failed:\n{errors.read()[-3000:]}")
        return Run(seconds, peak / 1e9, output.read())


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))
