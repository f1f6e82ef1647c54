"""Servers on loopback that behave as no gpurund of this release would."""

from __future__ import annotations

import contextlib
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

HTTP2_PREFACE_BYTES = 24
HEADERS, SETTINGS = 1, 4
ACK = END_STREAM = 1
END_HEADERS = 4

Handler = Callable[[socket.socket], None]


@contextlib.contextmanager
def listen(handle: Handler) -> Iterator[int]:
    """Serves each connection with `handle`, and gives the port."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.settimeout(30)
            with contextlib.suppress(OSError):
                handle(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def stay_silent(connection: socket.socket) -> None:
    while connection.recv(4096):
        pass


def greet_with_data_protocol(version: int) -> Handler:
    def handle(connection: socket.socket) -> None:
        connection.sendall(b"gpurun\r\n" + struct.pack("<HH", version, version))
        stay_silent(connection)

    return handle


def _frame(kind: int, flags: int, stream: bytes = bytes(4), payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream + payload


def _refuse_grpc_calls(connection: socket.socket, code: int, message: str) -> None:
    fields = {
        ":status": "200",
        "content-type": "application/grpc",
        "grpc-status": str(code),
        "grpc-message": message,
    }
    # HPACK literals, in the form for strings of under 127 bytes.
    refusal = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in fields.items()).encode()
    with connection.makefile("rb") as incoming:
        incoming.read(HTTP2_PREFACE_BYTES)
        connection.sendall(_frame(SETTINGS, 0))
        while header := incoming.read(9):
            incoming.read(int.from_bytes(header[:3], "big"))
            kind, flags, stream = header[3], header[4], header[5:]
            if kind == SETTINGS and not flags & ACK:
                connection.sendall(_frame(SETTINGS, ACK))
            elif kind == HEADERS:
                connection.sendall(_frame(HEADERS, END_HEADERS | END_STREAM, stream, refusal))


@contextlib.contextmanager
def refusing_control_server(folder: Path, code: int, message: str) -> Iterator[Path]:
    """Fails every gRPC call with `code`, and gives a client configuration for itself."""
    certificate, key, config = folder / "mock.pem", folder / "mock.key", folder / "mock.yaml"
    request = "openssl req -x509 -nodes -subj /CN=mock -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    tls.set_alpn_protocols(["h2"])

    def handle(connection: socket.socket) -> None:
        with tls.wrap_socket(connection, server_side=True) as secured:
            _refuse_grpc_calls(secured, code, message)

    with listen(handle) as port:
        identity = {"ca": certificate.read_text(), "server_name": "mock", "token": "any"}
        config.write_text(json.dumps({"servers": [f"127.0.0.1:{port}"], **identity}))
        yield config
