"""The local mode's own tests of the rules, the queue and erasure, unchanged, on Redis and object storage."""

import inspect

import pytest

from tests.pipeline.erase import test_erase
from tests.pipeline.queue import test_queue
from tests.pipeline.queue.test_queue import no_back_off  # noqa: F401 (a fixture)
from tests.pipeline.reconcile import test_rules
from tests.support.team_worker import InProcessTeamWorker

pytestmark = pytest.mark.team

# The other tests of those two files look into SQLite or the local table. `test_team_store.py` has their counterparts.
CONTRACT = [
    *(test for name, test in inspect.getmembers(test_rules, inspect.isfunction) if name.startswith("test_")),
    test_queue.test_a_failing_job_is_retried_then_set_aside_and_harms_no_other,
    test_queue.test_a_job_committed_but_not_acknowledged_takes_effect_once,
    test_queue.test_a_store_that_cannot_be_written_uses_up_no_attempts,
    test_queue.test_a_save_that_cannot_be_decided_is_reported_and_kept,
    test_erase.test_a_facts_turn_loses_only_its_sentence_and_no_replay_brings_that_back,
    test_erase.test_a_delete_cannot_be_undone,
    test_erase.test_forgetting_a_project_leaves_the_others_and_the_global_memories,
]
globals().update({test.__name__: test for test in CONTRACT})


@pytest.fixture
def worker(team, models):
    return InProcessTeamWorker(team, models)
