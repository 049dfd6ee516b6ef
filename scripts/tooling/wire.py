"""The rows of `scripts/bench` that read from a running bookie. Each has a real cluster store its corpus first."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from . import SCRIPTS, corpus, measure
from .benchmarks import Bench, Row, data_limit, faster, files
from .lab import FULL_JIT, Cluster, cluster, java_command, lab
from .measure import Command

ZOOKEEPER_OFFSET, BOOKIE_OFFSET = 2, 10


@contextmanager
def stored(bench: Bench, shape: corpus.Shape) -> Iterator[Cluster]:
    """A cluster that holds that history, with its broker stopped. `ledgers.tsv` in the output folder lists the logs."""
    with cluster(corpus.RELEASE, bench.port, corpus.BROKER, env=FULL_JIT) as pulsar:
        corpus.history("publish", bench.out, shape, bench.port)
        lab("down", pulsar.root, "--only", "broker")
        yield pulsar


def java_client(bench: Bench) -> Command:
    """Leaves the size of the entries in `bytes.txt`."""
    arguments = [f"127.0.0.1:{bench.port + ZOOKEEPER_OFFSET}", f"{bench.out}/ledgers.tsv", f"{bench.out}/bytes.txt"]
    return java_command(corpus.RELEASE, SCRIPTS / "java/ReadLedgers.java", *arguments)


def check_against_files(bench: Bench, pulsar: Cluster) -> None:
    measure.seconds(bench.convert("files", *files(pulsar.root)))
    bench.same_bytes("wire", "files")


def shell_rate(bench: Bench, pulsar: Cluster) -> float:
    """Entries a second. The shell takes one run for each ledger, and the longest suits it best."""
    rows = [line.split() for line in (bench.out / "ledgers.tsv").read_text().splitlines()]
    ledger, entries, _ = max(rows, key=lambda row: int(row[1]))
    started = time.perf_counter()
    printed = pulsar.shell("-entryformat", "hex", "readledger", "-msg", "-ledgerid", ledger).count(b" Eid=")
    elapsed = time.perf_counter() - started
    if printed != int(entries):
        raise RuntimeError(f"the shell printed {printed} of {entries} entries")
    return printed / elapsed


def wire(bench: Bench) -> Iterator[Row]:
    shape = corpus.Shape()
    with stored(bench, shape) as pulsar:
        command = bench.convert("wire", f"zk:127.0.0.1:{bench.port + ZOOKEEPER_OFFSET}", "--require-complete")
        ours, theirs = bench.warm(command, java_client(bench))
        check_against_files(bench, pulsar)
        work = f"{shape.events:,} events from a running bookie"
        yield faster(work, ours, "BookKeeper's Java client", theirs, 1)
        yield faster(work, ours, "`readledger`, scaled from one ledger", shape.events / shell_rate(bench, pulsar), 20)
        yield data_limit(f"{shape.topics:,} topics from a running bookie", command, 256)


class CountingRelay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port on loopback, and counts the bytes that come back."""

    daemon_threads = True

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.upstream = upstream
        self.received: list[int] = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with socket.create_connection(("127.0.0.1", self.upstream)) as server:
            threading.Thread(target=pump, args=(request, server, []), daemon=True).start()
            pump(server, request, self.received)


def pump(source: socket.socket, sink: socket.socket, sizes: list[int]) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 16):
            sizes.append(len(chunk))
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


def traffic(bench: Bench) -> Iterator[Row]:
    shape, bookie_port = corpus.NOISE, bench.port + BOOKIE_OFFSET
    with (
        stored(bench, shape) as pulsar,
        CountingRelay(bench.port + ZOOKEEPER_OFFSET) as zookeeper,
        CountingRelay(bookie_port) as bookie,
    ):
        detour = f"--bookie-address=127.0.0.1:{bookie_port}={bookie.address}"
        measure.seconds(bench.convert("wire", f"zk:{zookeeper.address}", detour, "--require-complete"))
        received = sum(zookeeper.received) + sum(bookie.received)
        zookeeper.shutdown()
        bookie.shutdown()
        check_against_files(bench, pulsar)
        measure.seconds(java_client(bench))
    events = int((bench.out / "bytes.txt").read_text())
    yield Row(
        f"{shape.events:,} events among {shape.noise_mib / 1024:g} GiB, from a running bookie",
        f"{received / 1e6:.1f} MB received",
        f"the events: {events / 1e6:.1f} MB",
        f"{received / events:.2f} times their size",
        "at most 1.5",
        received <= 1.5 * events,
    )


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {"wire": wire, "traffic": traffic}
