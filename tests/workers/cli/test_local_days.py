import time
from datetime import UTC, date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.times import local_day, parse_recorded_time, parse_time
from tests.support.faults import posix

pytestmark = posix


@pytest.fixture(params=["Asia/Shanghai", "America/Santiago", "Pacific/Honolulu"])
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dates(date(1995, 1, 1)))
def test_a_day_that_was_typed_is_shown_as_that_day(zone, day):
    assert local_day(parse_time(str(day), "day")) == str(day)


def test_the_day_on_which_the_clocks_skip_midnight_is_still_that_day(zone):
    assert local_day(parse_time("2026-09-06", "day")) == "2026-09-06"


def test_in_a_file_a_day_is_local_and_a_time_of_day_is_utc(zone):
    assert parse_recorded_time("2027-03-01", "day") == datetime(2027, 3, 1).astimezone()
    assert parse_recorded_time("2027-03-01 09:30", "time") == datetime(2027, 3, 1, 9, 30, tzinfo=UTC)


def test_the_commands_show_and_read_local_days_and_json_stays_utc(product):
    product.env["TZ"] = "Asia/Shanghai"
    product.load([{"content": "Invoices are numbered yearly.", "created_at": "2026-03-04T20:00:00Z"}])
    assert "2026-03-05" in product.cli("list")
    assert "2026-03-05" in product.cli("search", "invoices")
    saved = product.json("save", "The freeze holds.", "--expires", "2037-03-01")["id"]
    assert product.json("get", saved)["expiresAt"] == "2037-02-28T16:00:00Z"
    assert "2037-03-01" in product.cli("get", saved)
