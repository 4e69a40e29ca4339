"""The report's files. They are rewritten as results come, so that a machine that is lost leaves what it had."""

import json

from tests.benchmarks.gpu import results


class Report:
    def __init__(self, parts, folder):
        self._parts, self._folder, self._found = parts, folder, {}
        folder.mkdir(parents=True, exist_ok=True)
        self.save(0)  # so that an earlier report cannot pass for this one

    @property
    def passed(self):
        return all(part["status"] == "passed" for part in self._found.values())

    def save(self, seconds):
        self._seconds, self._found = round(seconds), {part.name: part.result() for part in self._parts}
        whole = {"passed": self.passed, "seconds": self._seconds, "parts": self._found}
        self._write("report.json", json.dumps(whole, indent=1) + "\n")
        self._write("report.md", self.table())
        self._write("output.log", "".join(f"==== {part.name}\n{part.output()}\n" for part in self._parts))

    def table(self):
        lines = [f"# GPU report: {'passed' if self.passed else 'NOT PASSED'}, after {self._seconds} s", ""]
        lines += ["| Part | Status | Seconds | Found |", "|---|---|---|---|"]
        for name, part in self._found.items():
            lines.append(f"| {name} | {part['status']} | {part['seconds'] or ''} | {'. '.join(_facts(part))} |")
        if timings := [result for part in self._found.values() for result in part.get("results", ())]:
            lines += ["", results.HEADER, *results.table_rows(timings)]
        if faults := [f"- {name}: {fault}" for name, part in self._found.items() for fault in part["faults"]]:
            lines += ["", "## Faults", "", *faults]
        return "\n".join(lines) + "\n"

    def _write(self, name, text):
        partial = self._folder / f".{name}"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self._folder / name)


def _facts(part):
    if card := part.get("card"):
        yield "{name}, {gib} GiB, CUDA {cuda}".format_map(card)
    if versions := part.get("versions"):
        yield ", ".join(f"{name} {version or 'absent'}" for name, version in versions.items())
    if skipped := part.get("skipped_paths"):
        yield f"PACKTRAIN_SKIP_PATHS={skipped}"
    if counts := part.get("counts"):
        yield "{passed} passed ({passed_on_gpu} on the GPU), {failed} failed, {skipped} skipped".format_map(counts)
    if steps := part.get("steps"):
        yield ", ".join(f"{name} {step['seconds']:.0f} s" for name, step in steps.items())
        if "promote" in steps:
            yield f"Verdict: {steps['promote']['metrics']['verdict']}"
    ours = {result["stage"]: result["fast_paths"] for result in part.get("results", ()) if "fast_paths" in result}
    users = {}
    for user, paths in part.get("fast_paths", ours).items():
        users.setdefault(", ".join(paths) or "none", []).append(user)
    for paths, names in users.items():
        yield f"Fast paths of {', '.join(names)}: {paths}"
