"""Parses five-field cron in a time zone, and converts it to UTC for KFP."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from packtrain.errors import BadInput

_MINUTES_PER_DAY = 24 * 60
_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


@dataclass(frozen=True)
class Cron:
    fields: tuple[str, ...]  # minute, hour, day, month, weekday
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str, timezone: str) -> "Cron":
        text = _MACROS.get(text.strip(), text)
        fields = text.split()
        example = 'give minute, hour, day, month and weekday, as in "0 2 * * 0"'
        if len(fields) != 5 or re.search(r"#|(?<!U)L", text.upper()):  # neither platform has L or #
            raise BadInput(f"--cron `{text}` is not five-field cron: {example}.")
        if "*" not in (fields[2], fields[4]) and "*" in fields[2] + fields[4]:
            raise BadInput(f"--cron `{text}` sets both day and weekday, which crons read differently: make one `*`.")
        if timezone not in available_timezones() - {"localtime"}:
            raise BadInput(f"There is no time zone `{timezone}`: give one like Europe/Berlin.")
        try:
            times = CronSim(" ".join(fields), datetime.now(UTC))
        except CronSimError as error:
            raise BadInput(f"--cron `{text}` has a {str(error).lower()}: {example}.") from None
        if fields[4] != "*":  # both platforms refuse 7 for Sunday
            fields[4] = _comma_list(day % 7 for day in times.weekdays if isinstance(day, int))
        return cls(tuple(fields), ZoneInfo(timezone))

    def __str__(self) -> str:
        return " ".join(self.fields)

    def next_time(self, now: datetime) -> datetime:
        return next(CronSim(str(self), now.astimezone(self.zone)))

    def has_daylight_saving(self, now: datetime) -> bool:
        return len({(now + timedelta(days=days)).astimezone(self.zone).utcoffset() for days in range(0, 366, 7)}) > 1

    def in_utc(self, now: datetime) -> "Cron":
        """Give the same times for a scheduler that knows only UTC, at the zone's offset of `now`."""
        offset = (now.astimezone(self.zone).utcoffset() or timedelta()) // timedelta(minutes=1)
        if not offset:
            return Cron(self.fields, ZoneInfo("UTC"))
        times = CronSim(str(self), now)
        moved = {60 * hour + minute - offset for hour, minute in product(times.hours, times.minutes)}
        hours = {time % _MINUTES_PER_DAY // 60 for time in moved}
        minutes = {time % 60 for time in moved}
        days = self._move_days(times, {time // _MINUTES_PER_DAY for time in moved})
        if days is None or len(hours) * len(minutes) != len(moved):
            raise BadInput(
                f"KFP keeps schedules in UTC, where `{self}` in {self.zone} is no single cron line: "
                "choose a time that is on the same day in UTC, or give the schedule in UTC."
            )
        return Cron((_comma_list(minutes), _comma_list(hours), *days), ZoneInfo("UTC"))

    def _move_days(self, times: CronSim, shifts: set[int]) -> tuple[str, ...] | None:
        day, month, weekday = self.fields[2:]
        if shifts == {0} or {day, month, weekday} == {"*"}:
            return day, month, weekday
        shift, *others = shifts
        dates = {date + shift for date in times.days}
        dates_keep_their_month = day == month == "*" or all(1 <= date <= 28 for date in dates | times.days)
        weekdays_keep_their_month = "*" in (weekday, month)
        if others or not (dates_keep_their_month and weekdays_keep_their_month):
            return None
        if weekday != "*":
            weekday = _comma_list((int(number) + shift) % 7 for number in weekday.split(","))
        return day if day == "*" else _comma_list(dates), month, weekday


def _comma_list(numbers: Iterable[int]) -> str:
    return ",".join(map(str, sorted(set(numbers))))
