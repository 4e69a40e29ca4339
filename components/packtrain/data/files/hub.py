"""Datasets on the Hugging Face Hub, pinned to a commit."""

import re

from packtrain.errors import BadInput
from packtrain.progress import waiting
from packtrain.store.backends import translate_errors
from packtrain.store.documents import digest
from packtrain.store.location import Location

HUB_URI = "hf://datasets/OWNER/NAME"

_NAMES_A_DATASET = re.compile(r"hf://datasets/[^/@]+/[^/@]+")
_PINNED = re.compile(r"hf://datasets/[^/@]+/[^/@]+@[0-9a-f]{40}(/.*)?")


def pin(uri: str) -> str:
    """Puts a commit in place of a hub dataset's revision. Any other URI stays as it is."""
    inside, link, place = uri.rpartition("::")  # the dataset may hold an archive
    if not place.startswith("hf://") or place.startswith("hf://buckets/"):  # a bucket has no commits
        return uri
    Location.of(place)  # refuses a password before a message can repeat it
    if not _NAMES_A_DATASET.match(place):
        raise BadInput(f"{place} names no dataset on the hub: write {HUB_URI}.")
    return inside + link + _at_commit(place)


def is_pinned(place: Location) -> bool:
    return bool(_PINNED.fullmatch(str(place)))


def listed_id(file: Location) -> str:
    """Takes from the hub's listing a large file's SHA-256, or a digest of a small one's Git id."""
    with translate_errors(file):
        listed = file.fs.info(file.path)
    return str(listed["lfs"].sha256) if listed["lfs"] else digest({"git blob": listed["blob_id"]})


def _at_commit(uri: str) -> str:
    from huggingface_hub import HfApi, constants, parse_hf_uri  # half a second, which other sources need not spend

    from packtrain.store.backends.hub import hub_failure

    try:
        with translate_errors(uri), waiting("the Hugging Face Hub"):
            named = parse_hf_uri(uri)
            timeout = constants.HF_HUB_ETAG_TIMEOUT
            commit = HfApi().dataset_info(named.id, revision=named.revision, expand=["sha"], timeout=timeout).sha
    except ValueError as error:  # a proxy's page in place of JSON, or a token that is no ASCII
        raise hub_failure(error, f"The Hugging Face Hub did not give {uri}") from None
    return f"hf://datasets/{named.id}@{commit}/{named.path_in_repo}"
