"""What is particular to S3, against a real server. `test_store.py` runs on it too."""

import socket
import tracemalloc

import pytest
import s3fs

from packtrain.data.files.resolve import find_files
from packtrain.errors import BadInput, Failure
from packtrain.plan.validate import check_create_only
from packtrain.store.location import Location
from packtrain.store.registry import Registry

MIB = 1 << 20


def test_a_large_file_travels_in_parts_and_is_never_whole_in_memory(bucket, tmp_path):
    source, size = tmp_path / "weights", 400 * MIB
    with source.open("wb") as stream:
        for number in range(size // MIB):
            stream.write(number.to_bytes(4) * (MIB // 4))
    file = Location.of(bucket) / "weights"
    tracemalloc.start()
    file.upload(source)
    file.download(tmp_path / "copy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2
    assert int(file.fs.info(file.path)["ETag"].strip('"').partition("-")[2]) > 4  # the number of parts
    assert Location.of(tmp_path / "copy").checksum() == Location.of(source).checksum()
    file.remove()


def test_a_create_that_is_sent_twice_still_wins(bucket):
    file = Location.of(bucket) / "entry"
    assert [file.create(content) for content in (b"mine", b"mine", b"another's")] == [True, True, False]


def test_a_server_that_ignores_the_condition_is_refused(bucket, monkeypatch):
    folder = Location.of(bucket)
    check_create_only(folder)
    assert not folder.walk()
    put = folder.fs.pipe_file
    monkeypatch.setattr(folder.fs, "pipe_file", lambda path, content, **_condition: put(path, content))
    with pytest.raises(BadInput, match="ignores `If-None-Match`"):
        check_create_only(folder)


def test_folders_and_globs_of_data_are_found(bucket):
    folder = Location.of(bucket) / "exports [new]"
    for name in ("a.jsonl", "b/c.jsonl", ".hidden.jsonl", "notes.txt"):
        (folder / name).write(b"{}")
    assert [file.name for file in find_files(str(folder))] == ["a.jsonl", "c.jsonl"]
    assert [file.name for file in find_files(f"{folder}/*.jsonl")] == ["a.jsonl"]
    with pytest.raises(BadInput, match="There is no data at"):
        find_files(f"{folder}/absent.jsonl")


def test_a_server_that_is_down_is_not_taken_for_an_empty_registry(object_store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        fs = s3fs.S3FileSystem(endpoint_url=endpoint, config_kwargs={"retries": {"max_attempts": 0}})
        with pytest.raises(Failure, match="cannot be reached") as raised:
            Registry(Location(fs, "packtrain/store"), "bot").log()
    assert raised.value.exit_status == 1
