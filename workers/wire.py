"""HTTP to the worker, by hand: `http.client` sends a request in two pieces, and is slow to import and to parse."""

import socket


def connect(port: int, seconds: float) -> socket.socket:
    line = socket.socket()
    try:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.settimeout(seconds)
        line.connect(("127.0.0.1", port))
    except BaseException:
        line.close()
        raise
    return line


def send(line: socket.socket, token: str, path: str, body: bytes, seconds: float) -> None:
    """`seconds` is for the reply too."""
    head = f"POST /{path} HTTP/1.1\r\nHost: worker\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    line.settimeout(seconds)
    line.sendall(f"{head}\r\n\r\n".encode() + body)


def receive(line: socket.socket) -> tuple[int, bytes]:
    """The status and the body. A reply that is cut off, or is no reply, raises ConnectionError."""
    with line.makefile("rb") as response:
        status, headers = b"".join(response.readline().split()[1:2]), {}
        while header := response.readline().strip():
            name, _, value = header.lower().partition(b":")
            headers[name] = value.strip()
        length = headers.get(b"content-length", b"")
        if not (status.isdigit() and length.isdigit()) or len(body := response.read(int(length))) < int(length):
            raise ConnectionError
    return int(status), body
