"""Time whole processes, and control the page cache."""

import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

Command = Sequence[object]


def seconds(command: Command) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    elapsed = time.perf_counter() - started
    if done.returncode != 0:
        raise subprocess.SubprocessError(f"{' '.join(done.args)}: exit {done.returncode}\n{done.stderr.decode()}")
    return elapsed


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def medians(commands: Sequence[Command], runs: int, before_each: Callable[[Command], None]) -> list[float]:
    """Run the commands in turns, so that drift hits them alike. The first turn warms up and does not count."""

    def once(command: Command) -> float:
        before_each(command)
        return seconds(command)

    turns = [[once(command) for command in commands] for _ in range(1 + runs)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def evict(files: Iterable[Path]) -> None:
    for path in files:
        with open(path, "rb") as file:
            os.fsync(file.fileno())  # The kernel keeps dirty pages.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_bytes(path: Path) -> int:
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output", "RES", path]))


def smallest_data_limit(command: Command, most_mib: int) -> int | None:
    """The lowest `prlimit --data` that the command runs under, in MiB and to a sixteenth of the most allowed."""

    def fits(mib: int) -> bool:
        try:
            seconds(["prlimit", f"--data={mib << 20}", "--core=0", *command])
        except subprocess.SubprocessError:
            return False
        return True

    if not fits(most_mib):
        return None
    too_low, enough = 0, most_mib
    while enough - too_low > most_mib // 16:
        middle = (too_low + enough) // 2
        too_low, enough = (too_low, middle) if fits(middle) else (middle, enough)
    return enough
