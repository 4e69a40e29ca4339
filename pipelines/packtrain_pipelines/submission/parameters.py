"""A run's parameters, which both platforms carry as a few strings."""

import base64
import re
import shlex
from dataclasses import asdict, dataclass
from typing import Self

from packtrain.config.recipe import Recipe
from packtrain.config.yaml_io import yaml_line
from packtrain.errors import BadInput
from packtrain.redaction import redact
from packtrain.signed_urls import is_signed
from packtrain_pipelines.recipes import DEFAULT_RECIPE, load_recipe

DESCRIPTIONS = {
    "data": "A file, folder or glob in object storage, as in s3://bucket/pairs.jsonl. Several: [URI, URI]. "
    "Empty: the recipe's.",
    "store": "Where artifacts, reports and model versions are kept, as in s3://bucket/packtrain.",
    "recipe": "What to train: a built-in name, or the URI of a YAML file.",
    "model": "The base model: a hub name or a URI. Empty: the recipe's.",
    "name": "The name that the model is registered under. Empty: the recipe's.",
    "settings": "Recipe keys to change, with spaces between, as in: ppo.kl=0.1 sft.epochs=2",
    "until": "Only this step and those that it needs. Empty: all.",
    "resources": "Changes to the cluster file's pools and steps, as in: pools.gpu.gpus=8 steps.ppo.memory=200Gi",
    "image": "The packtrain image that the steps run in. It must be of the version that compiled this pipeline.",
}

ESCAPE_PREFIX = "base64:"
# Argo expands {{…}}, Kubernetes $(…) and $$, KFP [[…]], and kfp.local rewrites `python3`. No escape works on all.
_EXPANDED = r"\{\{|\$|\[\[|python3"


@dataclass(frozen=True)
class RunParameters:
    data: str = ""  # never required, since KFP's UI would then refuse to leave it to the recipe
    store: str | None = None  # None: a required parameter
    recipe: str = DEFAULT_RECIPE  # empty: only the defaults
    model: str = ""
    name: str = ""
    settings: str = ""
    until: str = ""
    resources: str = ""

    @classmethod
    def unescaped(cls, **values: str) -> Self:
        return cls(**{key: unescape(value).strip() for key, value in values.items()})

    def escaped(self) -> dict[str, str]:
        return {key: escape(value) for key, value in asdict(self).items() if value is not None}

    def refuse_secrets(self) -> None:
        """`settings` is left out: a system prompt may well hold a link."""
        for text in (self.data, self.recipe, self.model):
            if redact(text) != text:
                raise _signed(text)

    def load_recipe(self) -> Recipe:
        assignments = split_field("settings", self.settings)
        if self.name:
            assignments.append(f"name={yaml_line(self.name)}")
        if self.data:
            assignments.append(f"data={self.data if self.data.startswith('[') else yaml_line(self.data)}")
        return load_recipe(self.recipe, model=self.model, assignments=assignments)


def refuse_signed(uri: str) -> None:
    if is_signed(uri):
        raise _signed(uri)


def _signed(uri: str) -> BadInput:
    return BadInput(
        f"{uri} has a login or a query, which may be a secret that pods could get only by writing it down: "
        "put the file in object storage, or give it to `packtrain submit`, which copies it there."
    )


def split_field(name: str, text: str) -> list[str]:
    """Split a parameter of several assignments as a shell would."""
    try:
        return shlex.split(text)
    except ValueError:
        raise BadInput(f"`{name}` has a quote that is not closed: close it.") from None


def escape(text: str, quotes: bool = False) -> str:
    """Encode in base64 the text that a platform would rewrite. All other text stays readable."""
    if re.search(_EXPANDED, text) or (quotes and re.search(r"['\"\\]", text)):
        return ESCAPE_PREFIX + base64.b64encode(text.encode()).decode()
    return text


def unescape(text: str) -> str:
    try:
        while text.startswith(ESCAPE_PREFIX):  # Argo's templates escape whatever they are given, escaped or not
            text = base64.b64decode(text.removeprefix(ESCAPE_PREFIX), validate=True).decode()
    except ValueError:
        raise BadInput(f"`{text}` begins with {ESCAPE_PREFIX} but is not base64: type the value itself.") from None
    return text
