"""A scripted OpenAI-compatible endpoint on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(reply, finish="stop", **usage):
    """A status, headers and a body, as a script returns them."""
    choice = {"message": {"content": reply if isinstance(reply, str) else json.dumps(reply)}, "finish_reason": finish}
    return 200, {}, {"choices": [choice], "usage": usage}


def failure(status, message="No.", **headers):
    return status, headers, {"error": {"message": message}}


def turns_in(body):
    """The new turns that a request shows. The connection test has none."""
    with suppress(ValueError):
        return json.loads(body["messages"][-1]["content"])["new"]
    return []


@contextmanager
def running_endpoint(script):
    """`server.script` answers each request's body, and `server.bodies` keeps them."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.bodies.append(body)
            server.last = self.path, self.headers["authorization"]
            status, headers, reply = server.script(body)
            with suppress(OSError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name.replace("_", "-"), value)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.bodies, server.url = script, [], f"http://127.0.0.1:{server.server_port}"
        server.settings = f'endpointUrl = "{server.url}/v1"\nendpointModel = "own"\n'
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
