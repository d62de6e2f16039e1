"""A mirror of the model hub and a SOCKS proxy, both on loopback."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import unquote, urlsplit

MODEL, COMMIT = "made-up/model", "c" * 40


def listed(path, data):
    """As the hub lists a file. A mirror passes on the hash for Xet, though it has no Xet."""
    entry = {"type": "file", "path": path, "size": len(data)}
    entry["oid"] = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
    return entry | ({"lfs": large, "xetHash": "e" * 64} if path.endswith((".safetensors", ".bin")) else {})


class Mirror(BaseHTTPRequestHandler):
    """Its server has `files`, and notes the bytes `sent` of each. It hangs up once it has sent `budget` of them."""

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        if path == f"/api/models/{MODEL}":
            self.answer(200, json.dumps({"id": MODEL, "sha": COMMIT}).encode())
        elif path == f"/api/models/{MODEL}/tree/{COMMIT}":
            self.answer(200, json.dumps([listed(*file) for file in server.files.items()]).encode())
        elif (name := path.removeprefix(f"/{MODEL}/resolve/{COMMIT}/")) in server.files:
            self.answer(302, b"", Location=f"/storage/{name}")
        elif (name := path.removeprefix("/storage/")) in server.files:
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.has_ranges else 0
            data = server.spoil(server.files[name])[start:]
            most = min(len(data), server.budget, server.at_once)
            server.budget -= most
            server.sent[name] = server.sent.get(name, 0) + most
            self.answer(206 if start else 200, data, most)
        else:
            self.answer(404, b"")

    def answer(self, status, data, most=None, **headers):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(data)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data[:most])

    def log_message(self, *_):
        pass


class Socks(StreamRequestHandler):
    """Notes the host that it is `asked` for, and connects to the mirror whichever that is."""

    rbufsize = 0

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.asked.add(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
        with socket.create_connection(self.server.mirror.server_address) as far:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=pump, args=(self.connection, far), daemon=True).start()
            pump(far, self.connection)


def pump(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)


@contextmanager
def _serving(kind, handler, **state):
    with kind(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, address=f"127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def running_mirror(files):
    limits = {"budget": 1 << 40, "at_once": 1 << 40}
    return _serving(ThreadingHTTPServer, Mirror, files=files, sent={}, has_ranges=True, spoil=bytes, **limits)


def running_proxy(mirror):
    return _serving(ThreadingTCPServer, Socks, mirror=mirror, asked=set())
