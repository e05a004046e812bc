"""A web server on loopback, which can cut its connections."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        self.server.sent.append(self.path)
        if self.server.cuts:
            self.server.cuts -= 1
            target.write(source.read(10))
        else:
            super().copyfile(source, target)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, cuts=0):
    """The server's `sent` lists the paths that it was asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.cuts, server.sent, server.url = cuts, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
