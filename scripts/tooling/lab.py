"""Drive `pulsar-lab` and this project's Java programs from Python."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import SCRIPTS

JAVA = os.environ.get("PULSAR_LAB_JAVA", "java")
OPENS = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "sun.net", "sun.nio.ch")]
# The environment for servers that are timed. Others start sooner without the optimising compiler.
FULL_JIT = {"PULSAR_LAB_FULL_JIT": "1"}


def lab(*words: object, env: dict[str, str] | None = None) -> bytes:
    command = [str(word) for word in (SCRIPTS / "pulsar-lab", *words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | (env or {})).stdout


def java_command(release: str, *words: object) -> list[str]:
    """For a main class, or a source file, with that release's jars."""
    classpath = lab("classpath", release).decode().strip()
    return [JAVA, *OPENS, "-XX:+UseSerialGC", "-cp", classpath, *map(str, words)]


def java(release: str, *words: object) -> None:
    """Standard output carries only the clients' logs."""
    subprocess.run(java_command(release, *words), check=True, stdout=subprocess.DEVNULL)


def wait_until(condition: Callable[[], object], what: str, pause: float = 0.2, limit: float = 180) -> None:
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


@dataclass
class Cluster:
    release: str
    root: Path
    port: int

    def rest(self, method: str, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.port}/admin/v2/{path}"
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
        # A broker refuses policy calls until it has loaded the namespace's cache.
        for _ in range(20):
            try:
                with urllib.request.urlopen(request, timeout=60) as response:
                    return bytes(response.read())
            except urllib.error.HTTPError as error:
                problem = f"{method} {path}: {error.code} {error.read()[:500]!r}"
                if error.code < 500:
                    break
                time.sleep(1)
        raise RuntimeError(problem)

    def json(self, path: str) -> Any:
        return json.loads(self.rest("GET", path))

    def shell(self, *words: object) -> bytes:
        return lab("shell", self.root, "--", *words)

    def stop(self) -> None:
        lab("down", self.root)


@contextmanager
def cluster(
    release: str,
    port: int,
    broker: dict[str, object] | None = None,
    bookie: dict[str, object] | None = None,
    env: dict[str, str] | None = None,
) -> Iterator[Cluster]:
    """A running cluster of one bookie, in a temporary directory that is kept only after a failure."""
    running = Cluster(release, Path(tempfile.mkdtemp(prefix="pulsar-")), port)
    settings = [f"--set={key}={value}" for key, value in (broker or {}).items()]
    settings += [f"--set-bookie={key}={value}" for key, value in (bookie or {}).items()]
    try:
        lab("up", release, running.root, "--port", port, *settings, env=env)
        yield running
    finally:
        running.stop()
    shutil.rmtree(running.root)
