from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from packtrain.errors import BadInput
from packtrain_pipelines.submission.cron import Cron

WINTER, SUMMER = datetime(2027, 1, 10, tzinfo=UTC), datetime(2027, 7, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("line", "zone", "now", "in_utc"),
    [
        ("0 2 * * 0", "UTC", WINTER, "0 2 * * 0"),
        ("0 2 * * 7", "Europe/Berlin", WINTER, "0 1 * * 0"),
        ("0 2 * * sun", "Europe/Berlin", SUMMER, "0 0 * * 0"),
        ("0 2 * * 0", "Asia/Kolkata", WINTER, "30 20 * * 6"),
        ("30 22 * * FRI-SAT", "America/New_York", WINTER, "30 3 * * 0,6"),
        ("0 2 15 JUL *", "Asia/Tokyo", WINTER, "0 17 14 JUL *"),
        ("@daily", "Asia/Tokyo", WINTER, "0 15 * * *"),
    ],
)
def test_a_time_is_moved_to_utc(line, zone, now, in_utc):
    assert str(Cron.parse(line, zone).in_utc(now)) == in_utc


@settings(max_examples=300)
@given(
    st.sampled_from(["0", "15,45", "0,45", "59"]),
    st.sampled_from(["0", "2", "23", "*/6", "9-17", "*"]),
    st.sampled_from(["* * *", "* * 0", "* * 1-5", "1 * *", "2,16 * *", "28 * *", "31 * *", "* 3 *", "9 3 *", "* 3 1"]),
    st.sampled_from(["Asia/Tokyo", "Asia/Kathmandu", "Pacific/Honolulu", "Africa/Lagos"]),
)
def test_the_line_in_utc_fires_at_the_same_moments_or_is_refused(minute, hour, days, zone):
    line = f"{minute} {hour} {days}"
    try:
        moved = Cron.parse(line, zone).in_utc(WINTER)
    except BadInput as refusal:
        assert "no single cron line" in str(refusal) and (minute, days) != ("0", "* * *")
        return
    wanted = CronSim(line, WINTER.astimezone(ZoneInfo(zone)))
    assert list(islice(CronSim(str(moved), WINTER), 60)) == list(islice(wanted, 60))


@pytest.mark.parametrize(
    ("line", "zone", "message"),
    [
        ("0 0 2 * * 0", "UTC", "not five-field cron"),
        ("0 2 L * *", "UTC", "not five-field cron"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 2 30 2 *", "UTC", "bad day-of-month"),
        ("0 2 */2 * 1", "UTC", "both day and weekday"),
        ("0 2 * * 0", "Berlin", "no time zone `Berlin`"),
        ("0 2 * * 0", "Europe", "no time zone"),
    ],
)
def test_what_is_no_schedule_is_refused(line, zone, message):
    with pytest.raises(BadInput, match=message):
        Cron.parse(line, zone)
