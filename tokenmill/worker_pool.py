"""The pool of Python workers beside a Flink task manager: Beam's EXTERNAL environment.

    python -m tokenmill.worker_pool --address localhost:50000

Flink asks for a new worker whenever its tasks have all ended, which is many times in a job. Beam's
own pool starts an interpreter for each, which then imports TensorFlow for seconds. This one forks
them from a process that has done so.
"""

import argparse
import logging
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as messages
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.runners.worker.sdk_worker import SdkHarness

from tokenmill import spare

_log = logging.getLogger(__name__)
_PRELOADED = ["tokenmill.beam_jobs.preprocess", "apache_beam.runners.worker.sdk_worker"]


class WorkerPool(services.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(_PRELOADED)
        self._workers: dict[str, BaseProcess] = {}
        first = self._context.Process()  # Returns once the imports are done.
        first.start()
        first.join()

    def StartWorker(self, request: Any, _context: Any) -> Any:
        where = request.control_endpoint.url, request.worker_id
        worker = self._context.Process(target=_work, args=where, daemon=True)
        worker.start()
        self._workers[request.worker_id] = worker
        _log.info("Started worker %s as process %s.", request.worker_id, worker.pid)
        return messages.StartWorkerResponse()

    def StopWorker(self, request: Any, _context: Any) -> Any:
        if worker := self._workers.pop(request.worker_id, None):
            worker.kill()
            worker.join()
        return messages.StopWorkerResponse()


def _work(control_address: str, worker_id: str) -> None:
    try:
        SdkHarness(control_address, worker_id=worker_id).run()
    except grpc.RpcError as error:
        _log.warning("Worker %s lost its task manager: %s", worker_id, error)
    os._exit(0)  # Threads still in a bundle must not write on after Flink has given it up.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    # Whoever reaches the pool can run code in it, and only its own task manager has to.
    parser.add_argument("--address", required=True, help="the host and port to listen on")
    address = parser.parse_args().address
    spare.training_tools()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
    server = grpc.server(ThreadPoolExecutor(), options=[("grpc.so_reuseport", 0)])
    services.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(address)
    server.start()
    signal.signal(signal.SIGTERM, lambda *_: server.stop(0))
    _log.info("Listening on %s.", address)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
