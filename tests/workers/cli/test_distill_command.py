"""The `distill` command, on turns that were backfilled from real logs of DSH."""

import json
import shutil
import threading

from pipeline.activity.events import Activity
from pipeline.home import Home
from tests.support.endpoint import completion, running_endpoint, turns_in
from tests.support.paths import DATA
from tests.support.product import eventually


def test_stored_turns_are_read_on_request_and_only_by_a_model_that_may_see_them(product):
    shutil.copytree(DATA / "dsh-logs" / "v4", product.root / "dsh" / "sessions" / "--srv-shop--")
    logged = product.json("backfill", "--yes")["kept"]
    product.configure("distill = false")
    product.capture("Why is the quokka report empty?", "Its filter used the wrong year.", session="private", wait=False)
    assert "Distilling is off" in product.run("distill", "--yes").stderr
    product.configure("")
    product.capture("Why is the wombat report late?", "Its cron entry ran in UTC.", session="hidden", wait=False)
    product.capture("Why is the docker image so large?", "The build copied node_modules.", session="unlogged")
    Activity(Home(product.home)).set_incognito("hidden", True)
    for job in product.json("queue", "list")["jobs"]:
        product.cli("queue", "drop", job["id"])

    estimate = product.json("distill", "--dry-run")
    assert (estimate["turns"], estimate["calls"], estimate["queued"]) == (logged, 2, 0)
    assert estimate["leftOut"] == {"incognito or kept from models": 2, "provider unknown": 1}
    declined = product.run("distill", input="n\n")
    assert declined.returncode == 1 and "Estimate" in declined.stdout and "endpointUrl" in declined.stdout
    assert product.json("distill", "--yes")["queued"] == logged
    again = product.json("distill", "--yes")
    assert (again["queued"], again["leftOut"]["already waiting"]) == (0, logged)

    provider, model = next(iter(estimate["models"])).split("/")
    assert "loan" not in product.ask("borrow", provider="another", model=model)
    request = product.ask("borrow", provider=provider, model=model)["loan"]
    assert "nightly export" in json.loads(request["text"])["new"][0]["user"]
    product.ask("repay", loan=request["id"], answer={"end": "unavailable"})

    # A turn that is read while the command counts would be counted twice, though sent once.
    counted = threading.Event()
    with running_endpoint(lambda body: counted.wait(60) and completion({"lessons": []})) as endpoint:
        product.configure(endpoint.settings + f"excludeProjects = [{json.dumps(str(product.cwd))}]")
        assert product.json("distill", "--project", product.cwd, "--yes")["leftOut"] == {"excluded": 3}
        product.configure(endpoint.settings)
        assert product.json("distill", "--yes")["queued"] == 1
        counted.set()
        eventually(lambda: not product.json("queue", "list")["jobs"])
    assert sum(len(turns_in(body)) for body in endpoint.bodies) == logged + 1
    assert "quokka" not in str(endpoint.bodies) and "wombat" not in str(endpoint.bodies)
    assert product.json("distill", "--yes")["turns"] == 0
