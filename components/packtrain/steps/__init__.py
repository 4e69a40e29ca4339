"""One thin function a step."""
