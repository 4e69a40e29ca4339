import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SECRET = "T000-hunter2"


@contextmanager
def listening(*statuses):
    """A webhook that this process and its children post to. It replies with `statuses`, and then with 200."""
    notices, replies = [], list(statuses)

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(replies.pop(0) if replies else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        patch.setenv("PACKTRAIN_WEBHOOK", f"http://127.0.0.1:{server.server_port}/{SECRET}\n")
        try:
            yield notices
        finally:
            server.shutdown()
