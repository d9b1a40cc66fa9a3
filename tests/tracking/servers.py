"""Real MLflow servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def mlflow_server(store):
    """A tracking server, not yet started, that keeps artifacts beside the SQLite file `store`."""
    return Server("server", "--backend-store-uri", f"sqlite:///{store}", cwd=store.parent)


class Relay:
    """Stands between a client and a `Server`, as a network or a gateway would.

    It holds each request for `delay` seconds, and answers by itself with the status that
    `refuse(request)` gives, if any. A request is its method, its path and its body, as one string.
    """

    def __init__(self, server):
        self.delay, self.refuse = 0, lambda request: None
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = f"{self.command} {self.path} {body[:2000].decode(errors='replace')}"
                time.sleep(relay.delay)
                status, content = relay.refuse(request), b"<!doctype html><title>No</title>"
                if not status:
                    kind = {"Content-Type": self.headers.get("Content-Type")}
                    url = server.url + self.path
                    answer = requests.request(self.command, url, data=body, headers=kind)
                    status, content = answer.status_code, answer.content
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
