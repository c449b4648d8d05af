"""Hosts for the remote cache's tests: each is a process that runs this file, with an empty disk of its own."""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from stand_in import FakeCuda

import kjit

PACKAGE = Path(kjit.__file__).parent
PREFIX = PACKAGE if (PACKAGE / "lib").is_dir() else PACKAGE.parent.parent
NO_NVRTC = {"KJIT_NVRTC_LIBRARY": "/no/such/libnvrtc.so"}


class Host:
    def __init__(self, environment):
        self.disk = Path(environment["KJIT_CACHE_DIR"])
        self.process = subprocess.Popen(
            [sys.executable, __file__], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def begin(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return self

    def finish(self):
        """The expression's value or error, its time and its warnings, and the process's stats."""
        return SimpleNamespace(**json.loads(self.process.stdout.readline()))

    def do(self, expression):
        return self.begin(expression).finish()

    def launched(self, number):
        """Finishes a `launch(number)`, which must have given the driver that very kernel."""
        report = self.finish()
        assert (report.value, report.error) == (f"_Z6numberILi{number}EEvv", None)
        return report

    def launch(self, number):
        return self.begin(f"launch({number})").launched(number)

    def exit(self):
        self.process.communicate()
        assert self.process.returncode == 0


class Fleet:
    def __init__(self, folder, url):
        self.folder, self.hosts = folder, []
        # Only a test of the timeout should depend on how busy this machine is.
        self.environment = os.environ | {"KJIT_REMOTE_CACHE": url, "KJIT_REMOTE_TIMEOUT": "60"}
        self.environment["PYTHONPATH"] = str(PACKAGE.parent)

        # A worker that tells of its start and its environment, and compiles only once the gate is open.
        self.gate, self.started = folder / "gate", folder / "started"
        self.gated = {"KJIT_WORKER": str(folder / "worker")}
        Path(folder, "worker").write_text(
            f'#!/bin/sh\n(echo "$@"; env | grep ^KJIT_) >>"{self.started}"\n'
            f'until [ -e "{self.gate}" ]; do sleep 0.05; done\n'
            f'exec "{PREFIX}/lib/kjit/kjit-worker" "$@"\n'
        )
        Path(folder, "worker").chmod(0o755)

    def _settings(self, settings):
        disk = {"KJIT_CACHE_DIR": self.folder / f"disk{len(self.hosts)}"}
        return self.environment | {name: str(value) for name, value in (disk | settings).items()}

    def host(self, **settings):
        self.hosts.append(Host(self._settings(settings)))
        return self.hosts[-1]

    def seed(self, *numbers, **settings):
        report = self.host(**settings).do(f"prewarm{numbers!r}")
        assert (report.value, report.remote_uploads) == (["compiled"] * len(numbers), len(numbers))

    def command(self, *words, **settings):
        command = [PREFIX / "bin/kjit", *words]
        return subprocess.run(command, env=self._settings(settings), capture_output=True, text=True, check=False)

    def close(self):
        self.gate.touch()
        for host in self.hosts:
            with host.process:
                host.process.kill()


def serve():
    sources = {"source": "template <int N> __global__ void number() { static_assert(N >= 0); }"}
    if root := os.environ.get("SOURCES"):
        sources = {"file": f"{root}/number.cuh", "include_dirs": [f"{root}/include"]}
    template = kjit.load_jit("number", **sources, entries=["number<{n}>"], params=[kjit.integer("n")])
    driver = FakeCuda(os.environ["KJIT_DRIVER_LIBRARY"])

    def launch(number):
        template(n=number).launch(grid=1, block=1)
        return driver.launches[-1].symbol.decode()

    def prewarm(*numbers):
        return [result.status for result in kjit.prewarm([template(n=number) for number in numbers], arch=90)]

    def in_child(work):
        """Runs it in a fork, which exits as a program would."""
        if (child := os.fork()) == 0:
            work()
            sys.exit()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    records = []
    handler = logging.Handler()
    handler.emit = records.append
    logging.getLogger("kjit").addHandler(handler)
    logging.getLogger("kjit").setLevel(logging.DEBUG)
    scope = {"launch": launch, "prewarm": prewarm, "in_child": in_child, "template": template}
    for line in sys.stdin:
        report, start = {"value": None, "error": None}, time.monotonic()
        try:
            report["value"] = eval(line, scope)
        except (kjit.Error, KeyboardInterrupt) as error:
            report["error"] = repr(error)
        report |= {"seconds": time.monotonic() - start, **kjit.stats(), "log": [record.msg for record in records]}
        report["warnings"] = [record.msg for record in records if record.levelno >= logging.WARNING]
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    serve()
