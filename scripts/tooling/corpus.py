"""A large, seeded history of topic-policy events, stored by a real Pulsar 2.7.4 broker and bookie."""

import json
import shutil
from dataclasses import astuple, dataclass
from pathlib import Path

from . import SCRIPTS
from .lab import cluster, java

RELEASE = "2.7.4"
LOGS = "bookie0/ledgers/current"
BROKER: dict[str, object] = {
    "topicLevelPoliciesEnabled": "false",  # __change_events is still a system topic, but the broker does not follow it
    "brokerServiceCompactionMonitorIntervalInSeconds": 0,
    "defaultRetentionTimeInMinutes": -1,
    "defaultRetentionSizeInMB": -1,
    "backlogQuotaCheckEnabled": "false",
    "managedLedgerMinLedgerRolloverTimeMinutes": 0,  # roll at 50,000 entries, as a slowly written history would
    "loadBalancerEnabled": "false",
}


@dataclass(frozen=True)
class Shape:
    """History.java's arguments, in its order."""

    events: int = 2_000_000
    topics: int = 500_000
    namespaces: int = 200
    seed: int = 1
    noise_mib: int = 0


NOISE = Shape(events=200_000, topics=50_000, noise_mib=2048)


def history(command: str, out: Path, shape: Shape, port: int) -> None:
    java(RELEASE, SCRIPTS / "java/History.java", command, out, *astuple(shape), port)


def make(out: Path, shape: Shape, port: int) -> None:
    (out / LOGS).mkdir(parents=True)
    with cluster(RELEASE, port, BROKER) as pulsar:
        history("publish", out, shape, port)
        pulsar.stop()
        for log in entry_logs(pulsar.root):
            shutil.move(log, out / LOGS)
        shutil.move(pulsar.root / "zookeeper", out)
    history("expect", out, shape, port)


def entry_logs(corpus: Path) -> list[Path]:
    return sorted((corpus / LOGS).glob("*.log"))


def counts(corpus: Path) -> dict[str, int]:
    return dict(json.loads((corpus / "counts.json").read_text()))
