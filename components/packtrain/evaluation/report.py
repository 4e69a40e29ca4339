"""The report: one HTML page with no scripts and nothing to fetch. Its template draws the charts as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from packtrain.config.step_spec import Step
from packtrain.data.splits import unit_of
from packtrain.evaluation.metrics import BestOf
from packtrain.evaluation.result import Evaluation
from packtrain.evaluation.sequential import SignTest
from packtrain.types import Feedback

SHOWN_ANSWERS = 12
WIDTH, HEIGHT = 300, 130  # of a chart's plotting area
MAX_POINTS = 200


@dataclass(frozen=True)
class Training:
    """How a run came by its model."""

    base_model: str
    steps: Sequence[Step]
    metrics: Mapping[str, Mapping[str, Any]]  # by step
    histories: Mapping[str, Sequence[Mapping[str, float]]]  # by step
    passed_over: int = 0  # held-out prompts that one of the models had trained on
    best_of: BestOf | None = None
    feedback: Feedback = "pairs"

    @property
    def charts(self) -> list["Chart"]:
        return [
            line_chart(title, [row.get(key) for row in history], [row.get(f"validation_{key}") for row in history])
            for step in self.steps
            if (history := self.histories.get(step.name))
            for key, title in step.charts.items()
            if any(key in row for row in history)
        ]


@dataclass(frozen=True)
class Report:
    name: str
    baseline: str
    judge: str | None
    evaluation: Evaluation
    training: Training | None = None  # None: the models were only compared
    warnings: Sequence[str] = ()

    def html(self, samples: bool = True) -> str:
        environment = Environment(
            loader=PackageLoader("packtrain.evaluation", "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "percent": "{:.1%}".format,
            "whole": "{:,.0f}".format,
            "fixed": "{:z.2f}".format,
        }
        page = environment.get_template("report.html.j2")
        shown = SHOWN_ANSWERS if samples else 0
        return page.render(**vars(self), sign_test=SignTest, area=(WIDTH, HEIGHT), shown=shown, unit_of=unit_of)


class Tick(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    title: str
    points: list[tuple[float, float]]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    validation: list[tuple[float, float]]


def line_chart(title: str, values: Sequence[float | None], validation: Sequence[float | None] = ()) -> Chart:
    """Plot each step's value, if it has one. A long run is averaged in windows, which keeps the page small."""
    stride = math.ceil(len(values) / MAX_POINTS)
    windows = [range(start, min(start + stride, len(values))) for start in range(0, len(values), stride)]
    found = ([value for index in window if (value := values[index]) is not None] for window in windows)
    means = [(fmean(window) + 1, round(fmean(each), 4)) for window, each in zip(windows, found, strict=True) if each]
    dots = [(step, round(value, 4)) for step, value in enumerate(validation, 1) if value is not None]
    heights = [value for _, value in (*means, *dots)]
    levels = _round_levels(min(heights), max(heights))

    def x(step: float) -> float:
        return round(WIDTH * (step - 1) / max(1, len(values) - 1), 1)

    def y(value: float) -> float:
        return round(HEIGHT * (levels[-1] - value) / (levels[-1] - levels[0]), 1)

    return Chart(
        title=title if stride == 1 else f"{title} (mean of {stride} steps)",
        points=[(x(step), y(value)) for step, value in means],
        x_ticks=[Tick(x(step), f"{step:,}") for step in sorted({1, (len(values) + 1) // 2, len(values)})],
        y_ticks=[Tick(y(level), f"{level:g}") for level in levels],
        validation=[(x(step), y(value)) for step, value in dots],
    )


def _round_levels(low: float, high: float) -> list[float]:
    """Choose a few round numbers that cover the range."""
    if low == high:
        low, high = low - 1, high + 1
    power = 10 ** math.floor(math.log10((high - low) / 4))
    gap = next(size * power for size in (1, 2, 5, 10) if size * power >= (high - low) / 4)
    return [index * gap for index in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
