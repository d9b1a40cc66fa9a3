"""Real MLflow servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time

import requests


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """`mlflow ARGUMENTS` on a port of its own, from `start` until `stop`."""

    def __init__(self, *arguments, cwd):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._arguments, self._cwd, self._process = arguments, cwd, None

    def start(self):
        address = ["--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"]
        environment = os.environ | {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",  # a price list that it would fetch from the web
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *self._arguments, *address],
            cwd=self._cwd,
            env=environment,
            start_new_session=True,
        )
        while not self._answers():
            assert self._process.poll() is None, "the server did not start"
            time.sleep(0.1)
        return self

    def stop(self):
        if self._process:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _answers(self):
        try:
            return requests.get(f"{self.url}/health", timeout=60).ok
        except requests.ConnectionError:
            return False
