"""Runs a command in a process that can be struck by a fault. It is forked, to spare the imports."""

import contextlib
import dataclasses
import errno
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time

import psutil

_PRELOADED = [
    "tokenmill.cli",
    "tokenmill.beam_jobs.launch",
    "tokenmill.beam_jobs.preprocess",
    "tokenmill.beam_jobs.vocabulary",
    "tokenmill.trainer.train",
]
_CHANGES = ("os.rename", "os.remove", "os.link", "os.rmdir")


@dataclasses.dataclass
class Fault:
    """Strikes a while after the command comes to its nth change to a file, counted from 0."""

    kind: str = "none"  # kill, interrupt, stop or full.
    change: int = 0
    delay: float = 0
    most_file_bytes: int | None = None


@dataclasses.dataclass
class Ended:
    status: int
    messages: str
    changes: int
    peak_bytes: int
    cpu_seconds: float


class Command:
    def __init__(self, *words, fault=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._log, self._changes = tempfile.NamedTemporaryFile("r"), context.RawValue("i")  # noqa: SIM115
        arguments = list(map(str, words)), fault or Fault(), self._log.name, self._changes
        self._child = context.Process(target=_run, args=arguments)
        self._child.start()
        self.process = psutil.Process(self._child.pid)

    def wait(self, most_seconds=240, most_bytes=4 << 30, also=()):
        """Fails if the command passes a cap, or leaves a process behind. `also` are known ones."""
        started, peak, cpu, deadline = set(also), 0, 0.0, time.monotonic() + most_seconds
        try:
            while self._child.exitcode is None:
                with contextlib.suppress(psutil.Error):
                    started.update(self.process.children(recursive=True))
                    peak = max(peak, self.process.memory_info().rss)
                    cpu = max(cpu, sum(self.process.cpu_times()[:2]))
                assert peak <= most_bytes, f"The command took {peak:,} bytes."
                assert time.monotonic() < deadline, "The command did not end."
                self._child.join(0.05)
            deadline = time.monotonic() + 20
            while left := list(filter(_is_alive, started)):
                assert time.monotonic() < deadline, f"Left behind: {left}"
                time.sleep(0.05)
        finally:
            for process in filter(_is_alive, [self.process, *started]):
                process.kill()
        status, changes = self._child.exitcode, self._changes.value
        return Ended(status, self._log.read(), changes, peak, cpu)


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _run(words, fault, log, changes):
    from tokenmill import cli

    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if fault.most_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, 2 * (fault.most_file_bytes,))
    output, counting = words[words.index("--output") + 1], threading.Lock()

    def watch(event, arguments):
        # Within a folder that is being deleted, a file goes by its bare name.
        if event in _CHANGES and (output in str(arguments[0]) or "/" not in str(arguments[0])):
            with counting:
                is_due, changes.value = changes.value == fault.change, changes.value + 1
            if is_due and fault.delay:
                threading.Timer(fault.delay, _strike, [fault.kind]).start()
            elif is_due:
                _strike(fault.kind)
        is_write = event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT)
        is_full = fault.kind == "full" and changes.value > fault.change
        if is_full and is_write and output in str(arguments[0]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), arguments[0])

    sys.addaudithook(watch)
    sys.argv = ["tokenmill", *words]
    cli.main()


def _strike(kind):
    if kind == "interrupt":  # As a terminal does.
        os.killpg(0, signal.SIGINT)
    elif kind in ("kill", "stop"):
        os.kill(os.getpid(), signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
