"""A real Redis or Valkey and a real SeaweedFS on loopback, and a team's programs on top of them."""

import http.client
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import redis

from pipeline.domain.records import new_id
from pipeline.errors import Unavailable
from pipeline.home import Home
from pipeline.settings import load_settings
from pipeline.tasks import huey
from pipeline.team.backends import open_backends
from pipeline.team.queue import TeamQueue
from pipeline.team.tokens import Tokens
from tests.support.paths import ROOT
from tests.support.product import COMMAND, Product, eventually
from workers.team.link import Link, Remote

EXAMPLE = ROOT / "config" / "team"
# Where `make test` puts them, then the PATH.
PLACES = os.pathsep.join([str(Path(sys.prefix, "servers", "bin")), os.environ.get("PATH", "")])
REDIS = shutil.which("valkey-server", path=PLACES) or shutil.which("redis-server", path=PLACES)
WEED = shutil.which("weed", path=PLACES)
MISSING = "Valkey or Redis, and SeaweedFS (`weed`), are not installed. With micromamba, `make test` gets them."
BUCKET = "memory"
PORTS_A_BLOCK = 16
_claims = []


def free_ports(count):
    """Ports that stay free: the system hands out none so low, and holding the one before keeps other runs off."""
    for first in range(21_000, 32_000, PORTS_A_BLOCK):
        with suppress(OSError), ExitStack() as stack:
            claim, *others = (
                stack.enter_context(socket.create_server(("127.0.0.1", first + n))) for n in range(count + 1)
            )
            _claims.append(claim.dup())
            return [other.getsockname()[1] for other in others]
    raise OSError("No ports are free.")


def post(url, path, body=b"{}", token=None, method="POST"):
    """The status and the body."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    try:
        connection.request(method, path, body, {"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def insist(remote, name, arguments, **options):
    """As the outbox does: the same call again, until the server takes it."""
    call_id = new_id()
    while True:
        try:
            return remote.call(name, arguments, call_id=call_id, **options)
        except Unavailable:
            time.sleep(0.1)


def end(process):
    with process:
        process.kill()


class Servers:
    def __init__(self, folder):
        self.folder = folder
        self.redis_port, *self._ports = free_ports(9)
        self.secrets = {
            f"EVOLVING_MEMORY_{name}": secrets.token_hex(12)
            for name in ("REDIS_PASSWORD", "STORE_KEY_ID", "STORE_SECRET")
        }
        self.endpoint, self.filer = (f"http://127.0.0.1:{self._ports[place]}" for place in (6, 4))
        self.redis = self.weed = None

    def _start(self, name, *command):
        with (self.folder / f"{name}.log").open("ab") as log:
            return subprocess.Popen(list(map(str, command)), cwd=self.folder, stdout=log, stderr=log)

    def start_redis(self):
        password = self.secrets["EVOLVING_MEMORY_REDIS_PASSWORD"]
        options = ["--port", self.redis_port, "--bind", "127.0.0.1", "--dir", self.folder, "--requirepass", password]
        self.redis = self._start("redis", REDIS, EXAMPLE / "valkey.conf", *options)

        def answers():
            with suppress(redis.ConnectionError), redis.Redis.from_url(self.redis_url, password=password) as client:
                return client.ping()

        eventually(answers)

    @property
    def redis_url(self):
        return f"redis://127.0.0.1:{self.redis_port}/0"

    def start_weed(self):
        _, key, secret = self.secrets.values()
        identity = {"name": "memory", "credentials": [{"accessKey": key, "secretKey": secret}]}
        identities = {"identities": [identity | {"actions": ["Admin", "Read", "Write", "List"]}]}
        (self.folder / "s3.json").write_text(json.dumps(identities))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self.weed = self._start(
            "weed",
            *(WEED, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.iam=false", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=512", "-volume.minFreeSpace=0"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"-{name}={port}" for name, port in zip(names, self._ports, strict=True)),
        )

        def stores():
            assert self.weed.poll() is None, (self.folder / "weed.log").read_text()
            with suppress(OSError):
                is_up = post(self.endpoint, "/status", None, method="GET")[0] == 200
                return is_up and post(self.filer, f"/buckets/{BUCKET}/ready", b"x" * 4096, method="PUT")[0] == 201

        eventually(stores)

    def objects(self, prefix):
        """The bytes of each object, by its path."""
        return {path: post(self.filer, path, None, method="GET")[1] for path in self.sizes(prefix)}

    def sizes(self, prefix):
        connection = http.client.HTTPConnection(urlsplit(self.filer).netloc, timeout=30)
        connection.request("GET", f"/buckets/{BUCKET}/{prefix}/?limit=10000", headers={"Accept": "application/json"})
        entries = json.load(connection.getresponse())["Entries"] or []
        connection.close()
        found = {}
        for entry in entries:
            if entry["Mode"] >> 31:
                found |= self.sizes(entry["FullPath"].removeprefix(f"/buckets/{BUCKET}/"))
            else:
                found[entry["FullPath"]] = entry["FileSize"]
        return found


@contextmanager
def running_servers(folder):
    servers = Servers(folder)
    try:
        servers.start_redis()
        servers.start_weed()
        yield servers
    finally:
        for process in filter(None, (servers.redis, servers.weed)):
            end(process)


class Team:
    """One store on the servers, with the data folder of its programs."""

    def __init__(self, root, servers, lease_seconds=6, per_minute=0, bucket=BUCKET):
        self.servers, self.prefix, self.machine = servers, secrets.token_hex(6), Product(root)
        self.machine.configure(
            f'teamRedis = "{servers.redis_url}"\nteamStore = "s3://{bucket}/{self.prefix}"\n'
            f'teamStoreEndpoint = "{servers.endpoint}"\nteamLeaseSeconds = {lease_seconds}\n'
            f"teamRequestsPerMinute = {per_minute}\n"
        )
        self.home = Home(self.machine.home)
        self.machine.env |= servers.secrets | {"AWS_EC2_METADATA_DISABLED": "true"}
        self.backends = open_backends(load_settings(self.home), servers.secrets)
        self.queue, self.tokens = TeamQueue(huey, self.backends), Tokens(self.backends)
        self._processes = []

    def launch(self, *arguments):
        command, pipe = [COMMAND, *map(str, arguments)], subprocess.PIPE
        self._processes.append(subprocess.Popen(command, env=self.machine.env, stdout=pipe, encoding="utf-8"))
        return self._processes[-1]

    def start(self, *arguments):
        """Returns once it has said that it is at work."""
        process = self.launch(*arguments)
        process.greeting = process.stdout.readline()
        assert process.greeting
        return process

    def serve(self, *options, port=0):
        process = self.start("serve", "--port", port, *options)
        process.url = process.greeting.split()[-1]
        return process

    def remote(self, url, person, project, *, writes=True):
        token, _ = self.tokens.add(person, [project], [project] * writes)
        return Remote(Link(url=url, token=token, name=project))

    def close(self):
        for process in self._processes:
            end(process)
