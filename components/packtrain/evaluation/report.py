"""The run's report: one HTML page with no scripts and nothing to fetch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from packtrain.config.step_spec import Step
from packtrain.data.splits import unit_of
from packtrain.evaluation import charts
from packtrain.evaluation.gate import Verdict
from packtrain.evaluation.metrics import BestOf, Comparison
from packtrain.types import Feedback

SHOWN_ANSWERS = 12


@dataclass(frozen=True)
class Report:
    name: str
    base_model: str
    baseline: str
    judge: str
    steps: Sequence[Step]
    verdict: Verdict
    comparison: Comparison
    metrics: Mapping[str, Mapping[str, Any]]  # by step
    histories: Mapping[str, Sequence[Mapping[str, float]]]  # by step
    passed_over: int = 0  # held-out prompts that one of the models had trained on
    best_of: BestOf | None = None
    feedback: Feedback = "pairs"

    def html(self, samples: bool = True) -> str:
        environment = Environment(
            loader=PackageLoader("packtrain.evaluation", "."),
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
        plots = [
            charts.line_chart(title, [metrics[key] for metrics in self.histories[step.name]])
            for step in self.steps
            if step.name in self.histories
            for key, title in step.charts.items()
        ]
        page = environment.get_template("report.html.j2")
        shown = SHOWN_ANSWERS if samples else 0
        return page.render(**vars(self), charts=plots, area=(charts.WIDTH, charts.HEIGHT), shown=shown, unit_of=unit_of)
