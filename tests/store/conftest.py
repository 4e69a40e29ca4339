import pytest

from packtrain.store.artifacts import Artifacts
from packtrain.store.location import Location


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return Location.of(tmp_path if request.param == "folder" else request.getfixturevalue("bucket")) / "my [store]"


@pytest.fixture
def publish(store, tmp_path_factory):
    def publish(step, content=b"weights", inputs=None):
        output = tmp_path_factory.mktemp("output")
        (output / "sub").mkdir()
        (output / "sub" / "file").write_bytes(content)
        return Artifacts(store).publish(step, "f", inputs or {}, output, {"loss": 0.1})

    return publish
