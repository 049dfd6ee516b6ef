"""A made-up 2.8.2 cluster of any size: one bookie, ZooKeeper's files, and the admin API's JSON."""

import base64
import hashlib
import io
import json
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import fastavro
from crc32c import crc32c

from . import ROOT

START = 1_790_000_000_000
SCHEMA = (ROOT / "schemas/S5.avsc").read_text()
BOOKIE = "b0:3181"
COOKIE = f'4\nbookieHost: "{BOOKIE}"\njournalDir: "/j"\nledgerDirs: "1\\t/l"\ninstanceId: "synthetic"\n'
PLACEHOLDER_TTL = 123_456_789


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def varint(number: int) -> bytes:
    number, out = number & (1 << 64) - 1, bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def field(tag: int, value: int | str | bytes) -> bytes:
    """One protobuf field."""
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data


def event_template() -> bytes:
    policies = {"backLogQuotaMap": {}, "subscriptionTypesEnabled": [], "messageTTLInSeconds": PLACEHOLDER_TTL}
    event = {"domain": "persistent", "tenant": "@0@", "namespace": "@1@", "topic": "@2@", "policies": policies}
    record, out = {"eventType": "TOPIC_POLICY", "actionType": "UPDATE", "topicPoliciesEvent": event}, io.BytesIO()
    fastavro.schemaless_writer(out, json.loads(SCHEMA), record)
    return out.getvalue()


TEMPLATE = event_template()
BEFORE_KEY, AFTER_KEY = field(1, "p") + field(2, 0) + field(3, START), field(16, bytes(8))


def update(topic: str, ttl: int) -> bytes:
    """The Pulsar entry that gives TENANT/NAMESPACE/NAME a time to live."""
    payload = TEMPLATE.replace(varint(2 * PLACEHOLDER_TTL), varint(2 * ttl))
    for index, name in enumerate(topic.split("/")):
        payload = payload.replace(b"\x06@%d@" % index, varint(2 * len(name)) + name.encode())
    body = sized(BEFORE_KEY + field(6, f"persistent://{topic}") + AFTER_KEY) + payload
    return b"\x0e\x01" + struct.pack(">I", crc32c(body)) + body


class Cluster:
    """With `ledgers_per_file`, the bookie starts a new entry log after that many. Every `damage`th entry is damaged."""

    def __init__(self, root: Path, ledgers_per_file: int = 0, damage: int = 0) -> None:
        self.root, self.ledgers_per_file, self.damage = root, ledgers_per_file, damage
        self.nodes: dict[str, bytes] = {"/ledgers/INSTANCEID": b"synthetic", "/ledgers/idgen": b""}
        self.stats: dict[str, object] = {}
        self.listing: list[str] = []
        for kind in ("ledgers", "journal"):
            (root / f"bookie/{kind}/current").mkdir(parents=True)
            (root / f"bookie/{kind}/current/VERSION").write_text(COOKIE)
        (root / "bookie/journal/current/1.txn").write_bytes(b"BKLG" + struct.pack(">i", 6) + bytes(8184))
        self.logs = [bytearray()]

    def ledger(self, payloads: Sequence[bytes], tag: str, owner: str) -> int:
        ledger, length = len(self.listing), 0
        if self.ledgers_per_file and ledger and ledger % self.ledgers_per_file == 0:
            self.logs.append(bytearray())
        for entry, payload in enumerate(payloads):
            length += len(payload)
            head = struct.pack(">qqqq", ledger, entry, entry - 1, length)
            is_damaged = self.damage > 0 and entry % self.damage == self.damage // 2
            self.logs[-1] += sized(head + struct.pack(">I", crc32c(payload, crc32c(head)) ^ is_damaged) + payload)
        last, digits = len(payloads) - 1, f"{ledger:010d}"
        numbers = b"".join(field(*pair) for pair in {1: 1, 2: 1, 3: length, 4: last, 5: 3, 7: 3, 9: 1}.items())
        body = numbers + field(6, field(1, BOOKIE) + field(2, 0)) + field(11, field(1, tag) + field(2, owner))
        node = b"BookieMetadataFormatVersion\t3\n" + varint(len(body)) + body
        self.nodes[f"/ledgers/{digits[:2]}/{digits[2:6]}/L{digits[6:]}"] = node
        self.listing.append(
            f"ledgerID: {ledger}\nLedgerMetadata{{formatVersion=3, ensembleSize=1, writeQuorumSize=1, ackQuorumSize=1, "
            f"state=CLOSED, length={length}, lastEntryId={last}, digestType=CRC32C, password=base64:, "
            f"ensembles={{0=[{BOOKIE}]}}, customMetadata={{{tag}=base64:{base64.b64encode(owner.encode()).decode()}}}}}\n"
        )
        return ledger

    def namespace(self, name: str, ledgers: Sequence[Sequence[bytes]]) -> None:
        log, schema_id = f"{name}/persistent/__change_events", f"{name}/__change_events"
        stored = field(2, field(1, schema_id) + field(4, SCHEMA) + field(6, 0))
        schema = self.ledger([stored], "pulsar/schemaId", schema_id)
        listed = [(self.ledger(payloads, "pulsar/managed-ledger", log), len(payloads)) for payloads in ledgers]
        position, digest = field(1, schema) + field(2, 0), hashlib.sha256(SCHEMA.encode()).digest()
        self.nodes |= {
            f"/admin/policies/{name}": b"{}",
            f"/schemas/{schema_id}": field(2, field(1, 0) + field(2, position) + field(3, digest)),
            f"/managed-ledgers/{log}": b"".join(field(1, field(1, own) + field(2, size)) for own, size in listed),
        }
        self.stats[name] = {
            "lastConfirmedEntry": f"{listed[-1][0]}:{listed[-1][1] - 1}",
            "ledgers": [{"ledgerId": own, "entries": size} for own, size in listed],
            "cursors": {},
            "schemaLedgers": [{"ledgerId": schema}],
        }

    def save(self) -> None:
        """Writes `bookie`, `zookeeper`, `admin` and `listledgers.txt`."""
        for number, records in enumerate(self.logs):
            header = b"BKLO" + struct.pack(">i", 1) + bytes(1016)
            (self.root / f"bookie/ledgers/current/{number:x}.log").write_bytes(header + records)
        listing = ["Session establishment complete\n", *self.listing, "Session: 0x1 closed\n"]
        (self.root / "listledgers.txt").write_text("".join(listing))
        schemas = json.dumps({"getSchemaResponses": [{"version": 0, "type": "AVRO", "data": SCHEMA}]})
        for name, stats in self.stats.items():
            (folder := self.root / "admin" / name).mkdir(parents=True)
            (folder / "stats.json").write_text(json.dumps(stats))
            (folder / "schemas.json").write_text(schemas)
        self.save_zookeeper(self.root / "zookeeper/version-2")

    def save_zookeeper(self, folder: Path) -> None:
        def node(path: str, data: bytes) -> bytes:
            children = len(self.listing) if path == "/ledgers/idgen" else 0
            return sized(path.encode()) + sized(data) + struct.pack(">24xq12xi20x", START - 10**6, children)

        folder.mkdir(parents=True)
        nodes = b"".join(node(*item) for item in sorted(self.nodes.items()))
        snapshot = b"ZKSN" + struct.pack(">iqii", 2, -1, 0, 0) + nodes + sized(b"/")
        (folder / "snapshot.10").write_bytes(snapshot + struct.pack(">q", zlib.adler32(snapshot)) + sized(b"/"))
        new_session = struct.pack(">12xqqii", 0x11, 0, -10, 30_000)
        record = struct.pack(">q", zlib.adler32(new_session)) + sized(new_session) + b"B"
        (folder / "log.11").write_bytes(b"ZKLG" + struct.pack(">iq", 2, 0) + record + bytes(4096))
