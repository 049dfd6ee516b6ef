"""`scripts/bench --beside`: the timed rows again, with another ledgerlift binary as the rival."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import measure
from .benchmarks import THREADS, Bench, Row, describe, files
from .corpus import counts, entry_logs

MOST_SLOWDOWN = 1.05


@dataclass
class Conversion:
    """One `convert`, for both binaries to run."""

    work: str
    words: Sequence[object]
    threads: int = THREADS
    # Files to drop from the page cache before each run.
    cold: list[Path] = field(default_factory=list)


def state(bench: Bench) -> Iterator[Conversion]:
    yield Conversion(f"Final state of {describe(bench.corpus)}", files(bench.corpus))


def history(bench: Bench) -> Iterator[Conversion]:
    yield Conversion(f"History of {describe(bench.corpus)}", [*files(bench.corpus), "--history"])


def threads(bench: Bench) -> Iterator[Conversion]:
    yield Conversion("Final state on one thread", files(bench.corpus), threads=1)


def noise(bench: Bench) -> Iterator[Conversion]:
    yield Conversion(f"Final state of {describe(bench.noise)}", files(bench.noise))


def cold(bench: Bench) -> Iterator[Conversion]:
    for made in (bench.corpus, bench.noise):
        yield Conversion(f"Cold cache: {describe(made)}", files(made), cold=entry_logs(made))


def hex_dumps(bench: Bench) -> Iterator[Conversion]:
    with bench.derived("hex", *entry_logs(bench.corpus)) as folder:
        yield Conversion("`readlog` hex, one thread", [folder, bench.corpus / "zookeeper"], threads=1)


def scale(bench: Bench) -> Iterator[Conversion]:
    events = 10 * counts(bench.corpus)["events"]
    with bench.derived("repeat", 10, bench.corpus / "ledgers.tsv", *entry_logs(bench.corpus)) as tenfold:
        yield Conversion(f"Final state of {events:,} events", [tenfold])
        yield Conversion(f"History of {events:,} events", [tenfold, "--history"])


ROWS: dict[str, Callable[[Bench], Iterator[Conversion]]] = {
    "state": state,
    "history": history,
    "threads": threads,
    "noise": noise,
    "cold": cold,
    "hex": hex_dumps,
    "scale": scale,
}


def timed(bench: Bench, output: str, conversion: Conversion) -> tuple[float, float]:
    """The wall time and the CPU time of one run."""
    command = bench.convert(output, *conversion.words, threads=conversion.threads)
    bench.remove_output(command)
    measure.evict(conversion.cold)
    before = measure.cpu_seconds_of_children()
    wall = measure.seconds(command)
    return wall, measure.cpu_seconds_of_children() - before


def compare(bench: Bench, rival: Path, conversion: Conversion) -> Row:
    """The result is the median of each turn's own ratio, so drift between turns cancels out."""
    sides = {"ours": bench, "rival": replace(bench, binary=rival)}
    turns = []
    for turn in range(1 + bench.runs):
        # Going first or second can matter, so the binaries take turns at that too.
        order = sorted(sides, reverse=turn % 2 == 1)
        turns.append({name: timed(sides[name], name, conversion) for name in order})
    del turns[0]  # It warmed the caches up.
    bench.same_bytes("ours", "rival")

    ours, theirs = (statistics.median(turn[name][0] for turn in turns) for name in sides)
    wall, cpu = (statistics.median(turn["ours"][kind] / turn["rival"][kind] for turn in turns) for kind in (0, 1))
    result = f"{wall:.3f} times the time, {cpu:.3f} times the CPU time"
    target = f"at most {MOST_SLOWDOWN:g} times the time"
    return Row(
        conversion.work, f"{ours:.3f} s", f"the other binary: {theirs:.3f} s", result, target, wall <= MOST_SLOWDOWN
    )


def rows(name: str, bench: Bench, rival: Path) -> Iterator[Row]:
    for conversion in ROWS[name](bench):
        yield compare(bench, rival, conversion)
