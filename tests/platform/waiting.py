import time


def eventually(look, seconds=60, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found
