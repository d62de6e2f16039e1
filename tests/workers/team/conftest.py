from contextlib import ExitStack, closing

import pytest

from pipeline.domain.records import new_id
from pipeline.folders import path_id
from pipeline.home import Home
from tests.support.product import Product
from workers.team.copies import Copies
from workers.team.link import Link, write_links


@pytest.fixture(scope="package")
def running_team(servers, models, tmp_path_factory):
    """A writer and an API server for all tests, each of which has a project of its own."""
    from tests.support.servers import Team
    from workers.team_server.server import open_table

    with closing(Team(tmp_path_factory.mktemp("server"), servers, lease_seconds=60)) as team:
        team.start("team", "writer")
        team.tokens.add("root", ["nothing"], [])
        team.url = team.serve().url
        team.table = open_table(team.home, team.backends, models)
        yield team


@pytest.fixture
def project():
    return new_id()


@pytest.fixture
def machine(running_team, project, tmp_path):
    def linked(person, url=running_team.url, connect=True, turns=False):
        """It is left as `connect` would leave it, which saves starting a worker twice."""
        product = stack.enter_context(closing(Product(tmp_path / person)))
        product.token = running_team.tokens.add(person, [], [project])[0]
        if connect:
            link = Link(url=url, token=product.token, name=project, person=person, writes=True, turns=turns)
            write_links(home := Home(product.home), {path_id(product.cwd.resolve()): link})
            Copies(home).add([])
        return product

    with ExitStack() as stack:
        yield linked
