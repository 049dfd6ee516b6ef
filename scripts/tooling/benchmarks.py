"""The measurements of `scripts/bench`. Each checks its outputs, and yields rows of the table."""

import filecmp
import http.client
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from . import SCRIPTS, corpus, measure
from .corpus import counts, entry_logs
from .lab import cluster, java
from .measure import Command

THREADS = 2
# The release whose jars hold the newest Avro and commons-io.
LIBRARIES = "4.2.4"


@dataclass
class Row:
    work: str
    ledgerlift: str
    against: str
    result: str
    target: str = ""
    met: bool | None = None
    bars: dict[str, float] = field(default_factory=dict)


@dataclass
class Bench:
    binary: Path
    corpus: Path
    noise: Path
    work: Path
    out: Path
    runs: int
    port: int

    def convert(self, output: str, *words: object, threads: int = THREADS) -> Command:
        return [self.binary, "convert", *words, "-o", self.out / output, "--force", "--quiet", "--threads", threads]

    def baseline(self, output: str, *words: object) -> Command:
        return [SCRIPTS / "baseline", *words, self.out / output, "--threads", THREADS]

    def warm(self, *commands: Command) -> list[float]:
        return measure.medians(commands, self.runs, self.remove_output)

    def remove_output(self, command: Command) -> None:
        """Freeing the previous run's file is no part of a run."""
        for word in command:
            if isinstance(word, Path) and word.parent == self.out:
                word.unlink(missing_ok=True)

    def same_events(self, one: str, other: str) -> None:
        java(LIBRARIES, "-Xmx4g", SCRIPTS / "java/SameEvents.java", self.out / one, self.out / other)

    def same_bytes(self, one: str, other: str) -> None:
        if not filecmp.cmp(self.out / one, self.out / other, shallow=False):
            raise RuntimeError(f"the outputs {one} and {other} differ")

    @contextmanager
    def derived(self, command: str, *words: object) -> Iterator[Path]:
        """Inputs of several gigabytes, which are made in seconds and so not kept."""
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            java(LIBRARIES, SCRIPTS / "java/Derive.java", command, folder, *words)
            os.sync()  # Write-back would compete with the timed runs.
            yield Path(folder)


def files(made: Path) -> list[Path]:
    return [made / "bookie0", made / "zookeeper"]


def size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def describe(made: Path) -> str:
    facts = counts(made)
    if facts["noise_messages"]:
        return f"{facts['events']:,} events among {facts['noise_messages'] / 2**20:g} GiB of other traffic"
    return f"{facts['events']:,} events, {facts['topics']:,} topics"


def faster(work: str, ours: float, rival: str, theirs: float, target: float | None) -> Row:
    row = Row(work, f"{ours:.3f} s", f"{rival}: {theirs:.3f} s", f"{theirs / ours:.2f} times as fast")
    if target is not None:
        row.target, row.met = f"at least {target:g}", theirs / ours >= target
    return row


def against_baseline(bench: Bench, work: str, target: float, *flags: str) -> Iterator[Row]:
    ours, theirs, cat = bench.warm(
        bench.convert("ours", *files(bench.corpus), *flags),
        bench.baseline("java", bench.corpus, *flags),
        ["cat", *entry_logs(bench.corpus)],
    )
    bench.same_events("ours", "java")
    row = faster(f"{work} of {describe(bench.corpus)}", ours, "Java baseline", theirs, target)
    row.bars = {"ledgerlift": ours, "Java baseline": theirs, "cat of the logs": cat}
    yield row


def state(bench: Bench) -> Iterator[Row]:
    return against_baseline(bench, "Final state", 6)


def history(bench: Bench) -> Iterator[Row]:
    return against_baseline(bench, "History", 5, "--history")


def threads(bench: Bench) -> Iterator[Row]:
    inputs = files(bench.corpus)
    two, one = bench.warm(bench.convert("two", *inputs), bench.convert("one", *inputs, threads=1))
    bench.same_bytes("two", "one")
    yield faster("Final state on two threads, from a single log", two, "one thread", one, 1.7)


def noise(bench: Bench) -> Iterator[Row]:
    ours, theirs, cat = bench.warm(
        bench.convert("ours", *files(bench.noise)),
        bench.baseline("java", bench.noise),
        ["cat", *entry_logs(bench.noise)],
    )
    bench.same_events("ours", "java")
    row = faster(f"Final state of {describe(bench.noise)}", ours, "`cat` of the logs", cat, 1)
    row.bars = {"ledgerlift": ours, "Java baseline": theirs, "cat of the logs": cat}
    yield row


def cool(bench: Bench, logs: list[Path], command: Command) -> None:
    bench.remove_output(command)
    measure.evict(logs)


def cold(bench: Bench) -> Iterator[Row]:
    for made in (bench.corpus, bench.noise):
        logs = entry_logs(made)
        commands = [bench.convert("ours", *files(made)), ["cat", *logs]]
        ours, cat = measure.medians(commands, bench.runs, partial(cool, bench, logs))
        yield faster(f"Cold cache: {describe(made)}", ours, "`cat` of the logs", cat, None)


def sealed(bench: Bench) -> Iterator[Row]:
    with bench.derived("traffic", bench.noise / "ledgers.tsv", entry_logs(bench.noise)[0]) as folder:
        log = folder / "0.log"
        measure.evict([log])
        measure.seconds(bench.convert("with", *files(bench.noise), folder))
        read, whole = measure.cached_bytes(log), size([log])
    measure.seconds(bench.convert("without", *files(bench.noise)))
    bench.same_bytes("with", "without")
    yield Row(
        "A sealed log with no wanted ledger",
        f"{read >> 10:,} KiB read",
        f"its size: {whole >> 20:,} MiB",
        f"{read / whole:.3%}, read-ahead included",
        "header and ledgers map only",
        read < whole / 50,
    )


def hex_dumps(bench: Bench) -> Iterator[Row]:
    with bench.derived("hex", *entry_logs(bench.corpus)) as folder:
        (ours,) = bench.warm(bench.convert("text", folder, bench.corpus / "zookeeper", threads=1))
        megabytes = size(folder.iterdir()) / 1e6
    measure.seconds(bench.convert("logs", *files(bench.corpus)))
    bench.same_events("text", "logs")
    rate = megabytes / ours
    work = f"{megabytes:,.0f} MB of `readlog` hex, one thread"
    yield Row(work, f"{ours:.2f} s", "", f"{rate:,.0f} MB/s", "at least 300", rate >= 300)


def data_limit(work: str, command: Command, most_mib: int) -> Row:
    least = measure.smallest_data_limit(command, most_mib)
    result = f"fails under {most_mib} MiB" if least is None else f"runs under {least} MiB"
    return Row(f"Memory: {work}", "", "`prlimit --data`", result, f"{most_mib} MiB", least is not None)


def memory(bench: Bench) -> Iterator[Row]:
    yield data_limit(f"final state of {describe(bench.corpus)}", bench.convert("ours", *files(bench.corpus)), 256)


def scale(bench: Bench) -> Iterator[Row]:
    """ZooKeeper does not know the repeated ledgers, so both sizes run without it."""
    source = [bench.corpus / "ledgers.tsv", *entry_logs(bench.corpus)]
    events = counts(bench.corpus)["events"]
    with bench.derived("repeat", 1, *source) as once, bench.derived("repeat", 10, *source) as tenfold:
        measure.seconds(bench.convert("real", *files(bench.corpus)))
        for work, flags in (("final state", []), ("history", ["--history"])):
            large, small = bench.warm(bench.convert("large", tenfold, *flags), bench.convert("small", once, *flags))
            if flags:
                if not 9.9 < size([bench.out / "large"]) / size([bench.out / "small"]) < 10.5:
                    raise RuntimeError("ten times the events did not give ten times the history")
            else:
                bench.same_events("small", "real")
                bench.same_events("large", "real")
            work = f"{work} of {10 * events:,} events"
            against, ratio = f"{events:,} events: {small:.3f} s", large / small
            yield Row(
                work.capitalize(), f"{large:.2f} s", against, f"{ratio:.1f} times the time", "at most 11", ratio <= 11
            )
            yield data_limit(work, bench.convert("large", tenfold, *flags), 1024 if flags else 256)


def today(bench: Bench) -> Iterator[Row]:
    """What an operator can do without ledgerlift: one run each, on a sample, against a running cluster."""
    shape, connections, rounds = corpus.Shape(events=40_000, topics=10_000, namespaces=1), 8, 4
    with cluster(corpus.RELEASE, bench.port, corpus.BROKER | {"topicLevelPoliciesEnabled": "true"}) as pulsar:
        for command in ("publish", "expect"):
            corpus.history(command, bench.out, shape, bench.port)
        ledger = (bench.out / "ledgers.tsv").read_text().split()[0]
        started = time.perf_counter()
        entries = pulsar.shell("-entryformat", "hex", "readledger", "-msg", "-ledgerid", ledger).count(b" Eid=")
        elapsed = time.perf_counter() - started
        if entries != shape.events:
            raise RuntimeError(f"the shell printed {entries} of {shape.events} entries")
        work = f"`bookkeeper shell readledger` in hex, {entries:,} entries"
        yield Row(work, "", f"{elapsed:.1f} s", f"{entries / elapsed:,.0f} entries/s")

        # The broker answers only for topics that exist.
        topics = list(islice(creatable_topics(bench.out / "expected.jsonl"), 500))
        for topic in topics:
            pulsar.rest("PUT", topic)
        get_retention(bench.port, topics * 4)
        started = time.perf_counter()
        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(partial(get_retention, bench.port), [topics * rounds] * connections))
        elapsed = time.perf_counter() - started
        requests = len(topics) * rounds * connections
        work = f"Admin API, {requests:,} requests for one policy of one topic, on {connections} connections"
        yield Row(work, "", f"{elapsed:.1f} s", f"{requests / elapsed:,.0f} requests/s")


def creatable_topics(expected: Path) -> Iterator[str]:
    """Those that a cluster with one bookie and no offloader can hold, as paths of the admin API."""
    for row in map(json.loads, expected.read_text().splitlines()):
        demanding = row["policies"]["persistence"] or row["policies"]["offloadPolicies"]
        if row["topic"].startswith("persistent") and not demanding:
            yield row["topic"].replace("://", "/")


def get_retention(port: int, topics: list[str]) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for topic in topics:
            connection.request("GET", f"/admin/v2/{topic}/retention")
            response = connection.getresponse()
            body = response.read()
            if response.status not in (200, 204):
                raise RuntimeError(f"retention of {topic}: {response.status} {body[:200]!r}")


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "state": state,
    "history": history,
    "threads": threads,
    "noise": noise,
    "sealed": sealed,
    "cold": cold,
    "hex": hex_dumps,
    "memory": memory,
    "scale": scale,
    "today": today,
}
