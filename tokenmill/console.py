"""What a user sees on standard error: our messages and progress, and none of the libraries' logs."""

import contextlib
import gc
import importlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from rich import progress as rich_progress
from rich.console import Console

from tokenmill import credentials

_LIBRARY_LOGGERS = ("", "absl", "tensorflow", "apache_beam", "huggingface_hub")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def quiet(verbose: bool) -> Iterator[None]:
    """Shows tokenmill's own messages and, unless verbose, nothing else. Restores all on exit."""
    ours, handler = logging.getLogger("tokenmill"), _Handler()
    loggers = [logging.getLogger(name) for name in _LIBRARY_LOGGERS]
    levels, propagates = [logger.level for logger in loggers], ours.propagate
    ours.addHandler(handler)
    ours.setLevel(ours.level or logging.INFO)
    ours.propagate = False

    # A level would be reset by libraries as they load; a filter is not.
    def only_if_verbose(_: logging.LogRecord) -> bool:
        return verbose

    for logger in loggers:
        logger.addFilter(only_if_verbose)
        logger.setLevel(logging.INFO if verbose else logging.CRITICAL)
    if verbose:
        logging.basicConfig()
    else:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        action: Any = None if verbose else "ignore"
        with warnings.catch_warnings(action=action), credentials.hidden_in_logs():
            yield
    finally:
        ours.removeHandler(handler)
        ours.propagate = propagates
        for logger, level in zip(loggers, levels, strict=True):
            logger.removeFilter(only_if_verbose)
            logger.setLevel(level)


def import_quietly(name: str, verbose: bool = False) -> ModuleType:
    """Imports a module that loads TensorFlow, which writes to descriptor 2 whatever its log level."""
    # TensorFlow leaves oneDNN off on CPUs without AVX-512, where it still trains a fifth faster.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if verbose or name in sys.modules:
        return importlib.import_module(name)
    was_collecting, saved = gc.isenabled(), os.dup(2)
    gc.disable()  # Collections in the midst of these imports cost a second and free nothing.
    try:
        with tempfile.TemporaryFile() as sink:
            os.dup2(sink.fileno(), 2)
            return importlib.import_module(name)
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        if was_collecting:
            gc.freeze()
            gc.enable()


def progress_bar() -> rich_progress.Progress:
    """A bar that shows only on a terminal, and goes when it is done."""
    console = Console(stderr=True)
    return rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not (console.is_terminal or console.is_jupyter),
    )
