"""From YAML and `--set` values to a checked recipe."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from packtrain.errors import BadInput, first_line
from packtrain.settings.recipe import Recipe, Source

_RECIPE = TypeAdapter(Recipe)
_SECTIONS = {key: value for key, value in vars(Recipe()).items() if is_dataclass(value)}


class _Loader(yaml.SafeLoader):
    """Reads `1e-6` as a number, and refuses a repeated key, whose first value YAML would silently drop."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"`{key.value}` is given twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes text that `_Loader` would take for a number."""


_EXPONENT = re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$")
yaml.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"), _Loader, _Dumper)
for _kind in ("bool", "timestamp"):  # `label: no` and `name: 2026-01-04` are text, and `epochs: yes` is not 1
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _loader, node: node.value)


def parse_recipe(text: bytes, origin: str, folder: str, overrides: Sequence[tuple[str, Any]] = ()) -> Recipe:
    """Relative paths in `text` start at `folder`, and those in `overrides` at the working directory."""
    document = _parse_yaml(text, origin) or {}
    if not isinstance(document, dict):
        raise BadInput(f"{origin} is not a recipe: write `key: value` lines, or give data files with --data.")
    document = {key: value for key, value in document.items() if value is not None}
    _resolve_paths(document, folder)
    for key, value in overrides:
        _assign(document, key, value)
    _resolve_paths(document, str(Path.cwd()))
    try:
        return _RECIPE.validate_python(document)
    except ValidationError as error:
        raise BadInput(_explain(error)) from None


def parse_override(assignment: str) -> tuple[str, Any]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise BadInput(f"--set {assignment} has no value: write KEY=VALUE, as in --set ppo.kl=0.1.")
    if key.strip().startswith("data."):
        raise BadInput(f"--set {key} cannot reach into a list: set it whole, as in 'data=[{{uri: FILE, use: [sft]}}]'.")
    return key.strip(), _parse_yaml(value, f"--set {key}")


def dump_recipe(recipe: Recipe) -> bytes:
    document = _RECIPE.dump_python(recipe, mode="json")
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def _parse_yaml(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{origin} is not valid YAML ({error.problem}): correct line {line}.") from None
    except yaml.YAMLError as error:
        raise BadInput(f"{origin} is not YAML text ({first_line(error)}): save it as UTF-8.") from None


def _assign(document: dict[str, Any], dotted: str, value: Any) -> None:
    """A mapping is merged into its section, so `--set ppo={kl: 0}` keeps the rest of `ppo`."""
    key, _, rest = dotted.partition(".")
    if rest:
        value = {rest: value}
    if isinstance(value, dict) and isinstance(document.get(key), dict):
        value = document[key] | value
    document[key] = value


def _resolve_paths(document: dict[str, Any], folder: str) -> None:
    def absolute(path: str) -> str:
        if not path or "://" in path or Path(path).is_absolute():
            return path
        return str(Path(path).expanduser()) if path.startswith("~/") else f"{folder}/{path}"

    def folder_or_hub_name(model: str) -> str:
        return absolute(model) if model.startswith((".", "~")) or Path(absolute(model)).exists() else model

    sources = [{"uri": item} if isinstance(item, str) else item for item in _listed(document.get("data"))]
    document["data"] = sources
    for source in sources:
        _update_text(source, "uri", absolute)
        _update_text(source, "use", _listed)
    _update_text(document, "model", folder_or_hub_name)
    _update_text(document.get("judge"), "model", folder_or_hub_name)
    _update_text(document.get("lora"), "targets", _listed)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _update_text(section: Any, key: str, update: Callable[[str], Any]) -> None:
    """Anything that is not text in a mapping is left for validation to describe."""
    if isinstance(section, dict) and isinstance(section.get(key), str):
        section[key] = update(section[key])


def _explain(error: ValidationError) -> str:
    problems = error.errors()
    for problem in problems:  # first, since a misspelt key also makes the right one missing
        if problem["type"] in ("unexpected_keyword_argument", "invalid_key"):
            return _unknown_key(".".join(str(part) for part in problem["loc"][-3:] if part != "data"))
    problem = problems[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"The recipe lacks `{key}`: add it."
    cure = {
        "dataclass_type": "it should be a mapping of keys to values",
        "string_pattern_mismatch": "use up to 63 letters, digits, dots, dashes and underscores",
    }.get(problem["type"], re.sub(r"^\w+", "it", problem["msg"]))
    return f"`{key}` cannot be {problem['input']!r}: {cure}."


def _unknown_key(key: str) -> str:
    key = re.sub(r"^\d+\.", "data.", key)
    nearest = difflib.get_close_matches(key, list(_known_keys()), n=1, cutoff=0)[0]
    return f"The recipe has no key `{key}`: the nearest is `{nearest}`."


def _known_keys() -> Iterator[str]:
    yield from (field.name for field in fields(Recipe))
    yield from (f"data.{field.name}" for field in fields(Source))
    for name, section in _SECTIONS.items():
        yield from (f"{name}.{key}" for key in vars(section))
