"""The local runner with a process for each worker.

Beam's own waits without end for a worker that has died, and its workers may outlive a job that is
killed. Here a dead worker fails the job, and a worker ends when its standard input closes.
"""

import logging
import os
import subprocess
import sys
import threading
import uuid
from typing import Any

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as messages
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.fn_api_runner.worker_handlers import (
    GrpcWorkerHandler,
    WorkerHandler,
)
from apache_beam.transforms.environments import Environment, python_sdk_capabilities
from google.protobuf import json_format

from tokenmill.errors import RunError

_URN = "tokenmill:env:local_process:v1"
_WORKER = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
from apache_beam.runners.worker import sdk_worker_main
from tokenmill import credentials
with credentials.hidden_in_logs():
    sdk_worker_main.main(sys.argv)
"""
# For each job under way, the exit statuses of its workers that died. Beam makes the handlers.
_deaths: dict[bytes, list[int]] = {}


class ProcessRunner(FnApiRunner):
    def __init__(self) -> None:
        self._key = uuid.uuid4().bytes
        super().__init__(_Processes(self._key))

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        _deaths[self._key], report = [], threading.excepthook
        # Beam's threads that listen to a worker fail when it ends.
        threading.excepthook = lambda e: isinstance(e.exc_value, grpc.RpcError) or report(e)
        try:
            return super().run_pipeline(pipeline, options)
        except Exception as error:
            for status in _deaths[self._key]:
                cause = f"signal {-status}" if status < 0 else f"status {status}"
                raise RunError(
                    f"A worker process died ({cause}), perhaps for want of memory. Run the same "
                    "command again, with a lower --direct_num_workers if memory is short."
                ) from error
            raise
        finally:
            threading.excepthook = report
            del _deaths[self._key]


class _Processes(Environment):
    def __init__(self, key: bytes) -> None:
        super().__init__(python_sdk_capabilities())
        self._key = key

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return _URN, self._key


Environment.register_urn(_URN, bytes, lambda key, *_: _Processes(key))


@WorkerHandler.register_environment(_URN, bytes)
class _Handler(GrpcWorkerHandler):
    def __init__(self, key: bytes, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._deaths, self._is_closing = _deaths[key], threading.Event()

    def start_worker(self) -> None:
        options = self.provision_info.provision_info.pipeline_options
        is_verbose = logging.getLogger("apache_beam").isEnabledFor(logging.INFO)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER],
            stdin=subprocess.PIPE,
            stderr=None if is_verbose else subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the job, which then ends its workers.
            env=os.environ
            | {
                "CONTROL_API_SERVICE_DESCRIPTOR": f'url: "{self.control_address}"',
                "PIPELINE_OPTIONS": json_format.MessageToJson(options),
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "WORKER_ID": self.worker_id,
            },
        )
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        status = self._process.wait()
        if not self._is_closing.is_set():
            self._deaths.append(status)
        # Until the job ends, it may send the dead worker further requests.
        while True:
            waiting = self.control_conn._futures_by_id
            for name, future in list(waiting.items()):
                if not future.is_done():
                    future.set(messages.InstructionResponse(instruction_id=name, error="Ended."))
            if self._is_closing.wait(0.1):
                return

    def close(self) -> None:
        self._is_closing.set()
        self.stop_worker()  # First, or else Beam waits for it to finish its bundle.
        super().close()

    def stop_worker(self) -> None:
        with self._process:
            self._process.kill()
