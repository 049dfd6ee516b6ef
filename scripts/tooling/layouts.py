"""Write the files of a made-up cluster with many topics: a ZooKeeper snapshot, and an entry log of schemas."""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import crc32c

SUBSCRIPTION = "consumers"
POLICIES = {
    "replication_clusters": ["lab"],
    "bundles": {"boundaries": ["0x00000000", "0xffffffff"], "numBundles": 1},
    "retention_policies": {"retentionTimeInMinutes": 60, "retentionSizeInMB": -1},
    "subscription_types_enabled": [],
}
AVRO = 5


@dataclass
class Topic:
    namespace: str
    name: str
    # The first of its ledgers: that of its messages, its cursor's, and its schema's.
    ledger: int
    schema: str | None


def topics(tenant: str, namespaces: int, count: int) -> Iterator[Topic]:
    """Each has one subscription, and every tenth a schema of its own."""
    for index in range(count):
        fields = [{"name": f"field{number}", "type": "string"} for number in range(20)]
        schema = json.dumps({"type": "record", "name": f"Record{index}", "fields": fields}) if index % 10 == 0 else None
        yield Topic(f"{tenant}/n{index * namespaces // count:03}", f"topic-{index:07}", 3 * index, schema)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        varint(tag << 3) + varint(value)
        if isinstance(value, int)
        else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in fields
    )


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def nodes(tenant: str, namespaces: int, count: int) -> Iterator[tuple[str, bytes]]:
    yield "/admin/clusters/lab", b"{}"
    yield f"/admin/policies/{tenant}", json.dumps({"adminRoles": ["ops"], "allowedClusters": ["lab"]}).encode()
    yield f"/managed-ledgers/{tenant}", b""
    for index in range(namespaces):
        yield f"/admin/policies/{tenant}/n{index:03}", json.dumps(POLICIES).encode()
    for topic in topics(tenant, namespaces, count):
        path = f"{topic.namespace}/persistent/{topic.name}"
        yield f"/managed-ledgers/{path}", message((1, message((1, topic.ledger), (2, 1000), (3, 1 << 20))))
        yield f"/managed-ledgers/{path}/{SUBSCRIPTION}", message((1, topic.ledger + 1), (2, topic.ledger), (3, 5))
        if topic.schema:
            version = message((1, 0), (2, message((1, topic.ledger + 2), (2, 0))), (3, bytes(32)))
            yield f"/schemas/{topic.namespace}/{topic.name}", message((1, version), (2, version))
        # Of a real ledger's metadata, only the size and the tag matter here.
        metadata = b"BookieMetadataFormatVersion\t3\n" + f"pulsar/managed-ledger {path}".encode().ljust(200)
        for ledger in range(topic.ledger, topic.ledger + (3 if topic.schema else 2)):
            digits = f"{ledger:010}"
            yield f"/ledgers/{digits[:2]}/{digits[2:6]}/L{digits[6:]}", metadata


def write_files(root: Path, tenant: str, namespaces: int, count: int) -> list[Path]:
    """Gives the directories to pass as inputs."""
    zookeeper, bookie = root / "zookeeper/version-2", root / "bookie"
    zookeeper.mkdir(parents=True)
    bookie.mkdir()
    stat = bytes(68)
    body = b"".join(sized(path.encode()) + sized(data) + stat for path, data in nodes(tenant, namespaces, count))
    snapshot = b"ZKSN" + struct.pack(">iqii", 2, -1, 0, 0) + body + sized(b"/")
    (zookeeper / "snapshot.1").write_bytes(snapshot + struct.pack(">q", zlib.adler32(snapshot)) + sized(b"/"))
    (zookeeper / "log.2").write_bytes(b"ZKLG" + struct.pack(">iq", 2, 0) + bytes(4096))

    with open(bookie / "0.log", "wb") as log:
        log.write(b"BKLO".ljust(1024, b"\0"))
        for topic in topics(tenant, namespaces, count):
            if topic.schema:
                name = f"{topic.namespace}/{topic.name}".encode()
                payload = message((2, message((1, name), (3, AVRO), (4, topic.schema.encode()), (6, 0))))
                header = struct.pack(">qqqq", topic.ledger + 2, 0, -1, len(payload))
                log.write(sized(header + struct.pack(">I", crc32c.crc32c(header + payload)) + payload))
    return [zookeeper, bookie]
