"""A real redis-server of a test's own on loopback, and a stand-in that answers nonsense."""

import contextlib
import shutil
import socket
import subprocess
import threading
import time

import pytest


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _read_reply(stream):
    kind, rest = stream.read(1), stream.readline()[:-2]
    assert kind != b"-", rest
    if kind == b"+":
        return rest
    if kind == b":":
        return int(rest)
    if kind == b"*":
        return [_read_reply(stream) for _ in range(int(rest))]
    return None if rest == b"-1" else stream.read(int(rest) + 2)[:-2]


class Redis:
    """Call it to run a command. The test's own connection is a Unix socket, which stays logged in."""

    def __init__(self, folder, *options):
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self.program:
            pytest.skip("there is no redis-server")
        self.folder, self.options, self.port = folder, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        path = self.folder / "redis.sock"
        path.unlink(missing_ok=True)
        listen = ["--bind", "127.0.0.1", "--port", self.port, "--unixsocket", path]
        self.process = subprocess.Popen(
            [self.program, *map(str, [*listen, "--save", "", "--dir", self.folder, *self.options])],
            stdout=subprocess.DEVNULL,
        )
        self.socket = socket.socket(socket.AF_UNIX)
        eventually(lambda: self.process.poll() is not None or self.socket.connect_ex(str(path)) == 0)
        assert self.process.poll() is None, "redis-server did not start"
        self.stream = self.socket.makefile("rb")
        assert self("PING") == b"PONG"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.stream.close()
        self.socket.close()

    def __call__(self, *words):
        words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        self.socket.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words))
        return _read_reply(self.stream)

    def info(self):
        lines = self("INFO", "everything").decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def entries(self):
        """Each stored value, by its key and field."""
        keys = sorted(self("KEYS", "kjit:1:entry:*"))
        return {(key, field): self("HGET", key, field) for key in keys for field in self("HKEYS", key)}

    def leases(self):
        return self("KEYS", "kjit:1:lease:*")


@pytest.fixture
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@contextlib.contextmanager
def impostor(chunks):
    """Gives the URL of a server that answers anything with what `chunks()` yields."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, contextlib.suppress(OSError):
                    connection.recv(65536)
                    for chunk in chunks():
                        connection.sendall(chunk)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
