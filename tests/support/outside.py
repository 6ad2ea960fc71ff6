"""Things that a test keeps or watches outside the sandbox: loopback servers, processes and file trees."""

import contextlib
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextlib.contextmanager
def web_server(answer=lambda request: (200, {}, b"from outside"), tls=None):
    """`answer` gives a status, headers and a body. The server's `seen` lists the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append(self)
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"content-length": str(len(body)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.port = [], server.server_port
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def unique_sleep():
    """A long `sleep` that no other process is running."""
    return f"sleep 300.{int.from_bytes(os.urandom(4), 'big')}"


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def command_of(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace").strip()
    except OSError:
        return ""


def runs(pid, command):
    return [child for child in descendants(pid) if command_of(child) == command]


def snapshot(folder, without=None):
    """Every path beneath a folder, with its mode and content."""
    paths = (path for path in folder.rglob("*") if not (without and path.is_relative_to(without)))
    return {path: (path.lstat().st_mode, path.read_bytes() if path.is_file() else None) for path in paths}
