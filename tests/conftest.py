import os
from contextlib import closing

import pytest
from hypothesis import settings

from pipeline.models.prepare import prepare_models
from pipeline.models.serve import Models
from pipeline.settings import Settings
from tests.support.agents import AGENTS, FOLDER_VARIABLES, running_agent
from tests.support.dsh import installed_dsh
from tests.support.product import Product
from tests.support.worker import InProcessWorker

# The tests start hundreds of processes, and with this set each would compile our source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # No S3 client may ask a cloud for credentials.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_marked = any(item.get_closest_marker(name) for name in ("dsh", "agents", "team", "web"))
        if is_marked or {"product", "servers"}.intersection(item.fixturenames):
            item.add_marker("server")


def pytest_collection_finish(session):
    """Here, so that a slow download counts against no test's timeout."""
    if any("models" in item.fixturenames for item in session.items) and not session.config.option.collectonly:
        prepare_models(Settings(), print)


@pytest.fixture(scope="session")
def models():
    return Models(Settings())


@pytest.fixture(autouse=True)
def away_from_the_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVING_MEMORY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    for name, folder in FOLDER_VARIABLES.items():
        monkeypatch.setenv(name, str(tmp_path / "user" / folder))


@pytest.fixture
def product(tmp_path, models):
    product = Product(tmp_path)
    yield product
    product.close()


@pytest.fixture
def worker(tmp_path, models):
    return InProcessWorker(tmp_path / "home", models)


@pytest.fixture
def dsh(product):
    with installed_dsh(product) as dsh:
        yield dsh


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.agents) for name in AGENTS])
def agent(request, product):
    """Each of the other agents in turn. Nothing of ours is in it until `agent.setup()`."""
    with running_agent(request.param, product) as agent:
        yield agent


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    from tests.support.servers import MISSING, REDIS, WEED, running_servers

    if not (REDIS and WEED):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    with running_servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="session", autouse=True)
def servers_warm_up_meanwhile(request):
    """SeaweedFS takes no writes for its first 15 seconds, which other tests can use."""
    if any(item.get_closest_marker("team") for item in request.session.items):
        from tests.support.servers import REDIS, WEED

        if REDIS and WEED:
            request.getfixturevalue("servers")


@pytest.fixture
def team(servers, models, tmp_path):
    from tests.support.servers import Team

    with closing(Team(tmp_path / "server", servers)) as team:
        yield team
