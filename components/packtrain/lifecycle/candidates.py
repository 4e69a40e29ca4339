"""From a run's artifacts to a version that is fit to be registered."""

from packtrain.lifecycle.repair import verify
from packtrain.store.artifacts import Artifacts, Manifest
from packtrain.store.registry import RegistryState
from packtrain.store.versions import ORIGIN_FILE, Candidate, Origin, Version


def candidate_of(artifacts: Artifacts, model: Manifest, evaluation: Manifest) -> Candidate:
    origin = Origin.model_validate_json(artifacts.read(evaluation, ORIGIN_FILE))
    return Candidate(model=model, evaluation=evaluation, origin=origin)


def version_of(candidate: Candidate, state: RegistryState, artifacts: Artifacts) -> Version:
    """Verify every byte that would be served. A model that has a number and a `uri` already keeps them."""
    assert candidate.evaluation and candidate.origin.judge, "only an imported model has none"
    known = state.find(candidate.model)
    model = known.model if known else candidate.model
    verify(candidate.model_copy(update={"model": model}), artifacts)
    for irreplaceable in (candidate.evaluation, candidate.origin.judge.files):
        artifacts.back_up(irreplaceable)
    return Version(
        version=known.version if known else state.next_number,
        model=model,
        evaluation=candidate.evaluation,
        origin=candidate.origin,
    )
