"""A real S3 server on loopback, and a relay in front of it that records requests and can spoil them.

Objects are put and read back with PyArrow's own S3 client. bench/stores.py uses this too.
"""

import contextlib
import http.client
import os
import re
import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_", "MINIO_")


def minio_program() -> str | None:
    return os.environ.get("PACELINE_MINIO") or shutil.which("minio")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def without_clouds() -> dict[str, str]:
    """The environment, less all that could lead to a real store or through a proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(CLOUD_PREFIXES) and not name.lower().endswith("_proxy")
    }


@dataclass
class Server:
    port: int
    key: str
    secret: str

    def settings(self, port: int | None = None) -> dict[str, str]:
        """What leads Paceline here, or to a relay."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
        }

    def files(self) -> Any:
        # Amazon's library would otherwise ask the machine for its region.
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        from pyarrow import fs

        return fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            region="us-east-1",
            endpoint_override=f"127.0.0.1:{self.port}",
            scheme="http",
            allow_bucket_creation=True,
        )


@contextlib.contextmanager
def minio(program: str, folder: Path) -> Iterator[Server]:
    server = Server(free_port(), f"KEY{secrets.token_hex(8)}", secrets.token_hex(20))
    settings = {
        "MINIO_ROOT_USER": server.key,
        "MINIO_ROOT_PASSWORD": server.secret,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "HOME": str(folder),
    }
    words = [program, "server", "--quiet", "--address", f"127.0.0.1:{server.port}", str(folder / "objects")]
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(words, env=without_clouds() | settings, stdout=log, stderr=log) as process,
    ):
        try:
            while not _is_ready(server.port):
                if process.poll() is not None:
                    raise RuntimeError((folder / "log").read_text())
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    span: range = range(0)
    """The bytes of an object that were sent in answer."""
    sent_share: float = 1.0
    """How much of the answer's body to send before hanging up. Below zero, not even its headers are."""


class Relay(ThreadingHTTPServer):
    """Passes requests on to a port as they are. `before` sees each first."""

    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream = port
        self.requests: list[Request] = []
        self.before: Callable[[Request], None] = lambda request: None

    def spans(self, name: str) -> list[range]:
        return [request.span for request in self.requests if request.span and request.path.endswith(name)]

    def handle_error(self, *_: object) -> None:
        """A client that has failed hangs up on its other requests."""


@contextlib.contextmanager
def serving(server: Any) -> Iterator[Any]:
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def forward(self) -> None:
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.before(request)
        self.server.requests.append(request)
        if request.sent_share < 0:
            self.close_connection = True
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as connection:
            connection.request(request.method, request.path, sent or None, request.headers)
            answer = connection.getresponse()
            body = answer.read()
        body_sent = body[: int(len(body) * request.sent_share)]
        if found := re.match(r"bytes (\d+)-", answer.headers.get("Content-Range", "")):
            request.span = range(int(found[1]), int(found[1]) + len(body_sent))
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.headers.get("Content-Length", str(len(body))))
        self.end_headers()
        self.wfile.write(body_sent)
        self.close_connection = request.sent_share < 1

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_: object) -> None:
        pass


def chunks(path: Path) -> dict[str, list[range]]:
    """Where each column of a Parquet file lies, by PyArrow's reading of its footer."""
    import pyarrow.parquet as pq

    footer, found = pq.read_metadata(path), dict[str, list[range]]()
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            found.setdefault(chunk.path_in_schema, []).append(range(start, start + chunk.total_compressed_size))
    return found


def overlap(some: list[range], others: list[range]) -> int:
    return sum(max(0, min(a.stop, b.stop) - max(a.start, b.start)) for a in some for b in others)
