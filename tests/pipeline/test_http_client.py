"""What the chat endpoint and the team's link promise of their connections, against real servers on loopback."""

import gzip
import json
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from pipeline.certificates import EXTRA_BUNDLES
from pipeline.chat import endpoint
from pipeline.chat.messages import ModelRequest
from pipeline.errors import Fault, Unavailable
from pipeline.settings import Settings
from tests.support.product import eventually
from workers.team import link

REPLY = json.dumps({"choices": [{"message": {"content": "hello"}}]}).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.requests.append((self.client_address, self.rfile.read(int(self.headers["content-length"]))))
        with suppress(OSError):
            self.server.answer(self)

    def reply(self, body=REPLY, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"content_length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def serve():
    servers = []

    def serve(answer=Handler.reply, authority=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.answer, server.requests = answer, []
        server.url = f"{'https' if authority else 'http'}://127.0.0.1:{server.server_port}"
        if authority:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def remote(url, authority=None):
    return link.Remote(link.Link(url=url, token="made-up", name="shop", authority=authority))


def ask_endpoint(url, seconds=30):
    request = ModelRequest(id="1", system="Be brief.", text="Hi", max_tokens=5, seconds=seconds)
    return endpoint.ask_endpoint(Settings(endpoint_url=url), "made-up", request)


@pytest.fixture(params=["endpoint", "team"])
def is_answered(request):
    def by_endpoint(url, seconds=30):
        return ask_endpoint(url, seconds).text == "hello"

    def by_team(url, seconds=30):
        try:
            return remote(url).call("access", {}, seconds=seconds) == json.loads(REPLY)
        except Unavailable:
            return False

    return by_endpoint if request.param == "endpoint" else by_team


def test_no_redirect_is_followed(serve, is_answered):
    elsewhere = serve()
    assert not is_answered(serve(lambda call: call.reply(status=307, location=elsewhere.url)).url)
    assert not elsewhere.requests


def test_no_proxy_is_used(serve, is_answered, monkeypatch):
    proxy = serve()
    for name, value in {"http_proxy": proxy.url, "all_proxy": proxy.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    assert is_answered(serve().url)
    assert not proxy.requests


def test_a_reply_past_the_limit_is_refused_compressed_or_not(serve, is_answered):
    padded = REPLY + b" " * link.MOST_REPLY_BYTES
    assert not is_answered(serve(lambda call: call.reply(padded)).url)
    assert not is_answered(serve(lambda call: call.reply(gzip.compress(padded), content_encoding="gzip")).url)


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["silent", "trickling"])
def test_a_reply_that_never_ends_is_given_up(serve, is_answered, start):
    over = threading.Event()

    def stall(call):
        call.wfile.write(start)
        while not over.wait(0.02):
            call.wfile.write(b" " if start else b"")

    assert not is_answered(serve(stall).url, seconds=0.2)
    over.set()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", *EXTRA_BUNDLES])
def test_a_private_authority_in_the_environment_is_trusted(serve, is_answered, variable, tmp_path, monkeypatch):
    server = serve(authority=(authority := trustme.CA()))
    monkeypatch.setenv(variable, str(tmp_path / "authority.pem"))
    assert not is_answered(server.url) and not server.requests
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    assert is_answered(server.url)


def test_a_links_own_authority_is_the_only_one_trusted(serve, tmp_path, monkeypatch):
    own, other = trustme.CA(), trustme.CA()
    other.cert_pem.write_to_path(tmp_path / "other.pem")
    for variable in ("SSL_CERT_FILE", *EXTRA_BUNDLES):
        monkeypatch.setenv(variable, str(tmp_path / "other.pem"))
    pem = own.cert_pem.bytes().decode()
    server = serve(authority=own)
    assert remote(server.url, pem).call("access", {}) == json.loads(REPLY)
    with pytest.raises(Unavailable, match="not trusted"):
        remote(serve(authority=other).url, pem).call("access", {})
    for no_certificate in ("hello", "证书"):
        with pytest.raises(Fault, match="holds no certificate"):
            remote(server.url, no_certificate).call("access", {})


def test_the_team_keeps_its_connection_and_repeats_a_dropped_call_unchanged(serve):
    def drop_the_second(call):
        call.close_connection = len(server.requests) == 2
        if not call.close_connection:
            call.reply()

    team = remote((server := serve(drop_the_second)).url)
    assert [team.call("access", {}) for _ in range(2)] == [json.loads(REPLY)] * 2
    (first, _), (second, dropped), (third, repeated) = server.requests
    assert first == second != third and dropped == repeated


def test_an_endpoint_that_hangs_up_or_is_never_reached_is_an_outage(serve):
    server = serve(lambda call: setattr(call, "close_connection", True))
    assert ask_endpoint(server.url).end == "unavailable"
    assert ask_endpoint(server.url.replace("http:", "https:")).end == "unavailable"
    assert ask_endpoint("http://127.0.0.1:port").end == "unavailable"


def test_a_worker_started_on_demand_trusts_the_users_authority(product, serve):
    server = serve(authority=(authority := trustme.CA()))
    authority.cert_pem.write_to_path(product.cwd / "authority.pem")
    product.env["SSL_CERT_FILE"] = "authority.pem"
    product.configure(f'endpointUrl = "{server.url}/v1"\nendpointModel = "own"')
    product.capture("Why do the integration tests hang?", "They need Redis running.", provider="any", model="any")
    product.ask("end", session="earlier")
    eventually(lambda: server.requests)


def test_the_hook_and_the_commands_do_not_import_the_client():
    load = "import sys, workers.cli, workers.hook.serve; workers.cli.cli.list_commands(None)"
    code = f"{load}; sys.exit('httpx2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
