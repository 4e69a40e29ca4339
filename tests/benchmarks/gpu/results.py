"""The benchmark's results: a JSON line for each stage and side, and their table. This imports no torch."""

import json
from pathlib import Path

READY = "Ready to time."
OUT_OF_MEMORY = "out of memory"
SIDES = ("packtrain", "plain")
HEADER = "| Size | Stage | packtrain | Plain transformers | Speed-up |\n|---|---|---|---|---|"


def append(file, result):
    with Path(file).open("a") as lines:
        print(json.dumps(result), file=lines)


def read(file):
    """A last line that is still being written is left out."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def has_failed(result):
    """That the plain side does not fit is a result."""
    return "error" in result and (result["side"], result["error"]) != ("plain", OUT_OF_MEMORY)


def table_rows(results):
    stages = {}
    for result in results:
        stages.setdefault((result["size"], result["stage"]), {})[result["side"]] = result
    for (size, stage), sides in stages.items():
        ours, plain = (sides.get(side, {"error": "not measured"}) for side in SIDES)
        ratio = "" if "error" in ours | plain else f"{plain['seconds'] / ours['seconds']:.2f}x"
        yield f"| {size} | {stage} | {_describe(ours)} | {_describe(plain)} | {ratio} |"


def _describe(result):
    if "error" in result:
        return result["error"].replace("|", r"\|")
    forms = {
        "tokens_per_second": "{:,.0f} tokens/s",
        "mfu": "MFU {:.1%}",
        "bandwidth_share": "{:.0%} of the bandwidth",
        "peak_gib": "{:.1f} GiB",
    }
    return ", ".join(form.format(result[name]) for name, form in forms.items() if result.get(name))
