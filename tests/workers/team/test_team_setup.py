"""What an admin meets: `team init`, `doctor` on the server, and the limits of a token."""

import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from pipeline.domain.records import new_id
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.team import storage
from pipeline.team.table import TeamTable
from tests.support.servers import Team, free_ports, post
from workers.cli import cli
from workers.team.link import Link, Remote

pytestmark = pytest.mark.team


@pytest.fixture(autouse=True)
def models_taken_as_sound(monkeypatch):
    """Loading all three for each command would take most of these tests' time."""
    monkeypatch.setattr("workers.cli.doctor._damaged_models", lambda home: {})


def checks(team, *command, **variables):
    """Runs the command in this process. Gives what each check that failed says."""
    done = CliRunner().invoke(cli, [*command, "--json"], env=team.machine.env | variables, catch_exceptions=False)
    failed = {check["name"]: check["detail"] for check in json.loads(done.stdout)["checks"] if not check["ok"]}
    assert done.exit_code == bool(failed)
    return failed


def test_init_makes_the_bucket_and_the_table_and_doctor_says_what_is_left(servers, models, tmp_path):
    team = Team(tmp_path, servers, bucket=f"new-{new_id()}")
    assert "does not exist. Run `evolving-memory team init`" in checks(team, "doctor")["storage"]
    with pytest.raises(Fault, match="does not exist"):
        TeamTable(team.backends, "")
    for _ in range(2):
        assert checks(team, "team", "init") == {}
    assert checks(team, "doctor").keys() == {"writer", "tokens"}
    assert not team.home.table.exists()


def test_doctor_passes_a_probe_through_a_running_server(running_team, monkeypatch):
    assert checks(running_team, "doctor") == {}
    assert not running_team.table.ids(project="(doctor)")
    assert not [path for path in running_team.servers.objects(running_team.prefix) if "/check-" in path]
    monkeypatch.setattr("workers.team_server.checks.model_id", lambda name: "another")
    assert "All must have the same" in checks(running_team, "doctor")["writer"]


@pytest.mark.parametrize(
    ("name", "part"), [("REDIS_PASSWORD", "redis"), ("STORE_KEY_ID", "storage"), ("STORE_SECRET", "storage")]
)
def test_a_wrong_or_missing_secret_is_named(team, name, part):
    variable = f"EVOLVING_MEMORY_{name}"
    failed = checks(team, "team", "init", **{variable: "mistaken"})
    assert variable in failed[part] and "mistaken" not in str(failed)
    missing = f"A team's server needs {variable} in its environment."
    assert checks(team, "team", "init", **{variable: ""}) == {"server": missing}


def test_a_back_end_that_is_down_or_unfit_is_named(team, monkeypatch):
    working, redis = team.home.config.read_text(), team.backends.redis
    [closed] = free_ports(1)
    down = working.replace(team.servers.endpoint, f"http://127.0.0.1:{closed}")
    team.machine.configure(down.replace(team.servers.redis_url, f"redis://127.0.0.1:{closed}"))
    failed = checks(team, "team", "init")
    assert "does not answer" in failed["redis"] and "cannot be reached" in failed["storage"]

    def without_the_condition(options, connect=storage._connect):
        def drop(params, **_):
            params.pop("IfNoneMatch", None)

        s3 = connect(options)
        s3.meta.events.register("before-parameter-build.s3.PutObject", drop)
        return s3

    team.machine.configure(working)
    monkeypatch.setattr(storage, "_connect", without_the_condition)
    redis.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    try:
        failed = checks(team, "team", "init")
    finally:
        redis.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
    assert "noeviction" in failed["redis"] and "ignores If-None-Match" in failed["storage"]


def test_a_wrong_token_a_revoked_one_and_a_wrong_address_are_told_apart(running_team, project):
    team = running_team
    gone = team.remote(team.url, "leaver", project)
    team.tokens.revoke("leaver")
    for url, token, error, cause in [
        (team.url, gone.link.token, Denied, "has been revoked"),
        (team.url, "emt_mistyped", Denied, "not one of this server's"),
        (f"{team.url}/memory", "emt_x", Unavailable, "is not a team's server"),
        (team.url.replace("http:", "https:"), "emt_x", Unavailable, "TLS"),
    ]:
        with pytest.raises(error, match=cause):
            Remote(Link(url=url, token=token, name=project)).call("access", {})


def test_a_token_past_its_limit_waits_and_holds_up_nobody_else(servers, models, tmp_path):
    with closing(Team(tmp_path, servers, per_minute=2)) as team:
        checks(team, "team", "init")
        token, grant = team.tokens.add("alice", [], ["shop"])
        alice = Remote(Link(url=(url := team.serve().url), token=token, name="shop"))
        alice.call("access", {})
        assert team.tokens.count_request(grant, 2, writes=False) == 0  # As another API server would.
        with pytest.raises(Unavailable, match="limit of 2 requests a minute"):
            alice.call("access", {})
        assert post(url, "/api/relevant", token=token)[0] == 429
        assert post(url, "/api/share", token=token)[0] == 400
        assert team.remote(url, "bob", "shop").call("access", {})["writes"]
        team.backends.redis.incrbyfloat(team.backends.key("rate", grant.id, "reads"), -30)  # Half a minute passes.
        assert alice.call("access", {})["writes"]
