"""Arm NN's cache file, a FlatBuffer:

table Program { name: string; binary: [ubyte]; checksum: string; }  // checksum is our addition
table ClContext { programs: [Program]; }  // the root, with the identifier "ARMN"
"""

import hashlib
import struct
from collections.abc import Mapping

import flatbuffers

IDENTIFIER = b"ARMN"


class Damaged(Exception):
    pass


def encode(programs: Mapping[str, bytes]) -> bytes:
    builder, tables = flatbuffers.Builder(sum(map(len, programs.values())) + 1024), []
    for name, binary in programs.items():
        fields = (
            builder.CreateString(name),
            builder.CreateByteVector(binary),
            builder.CreateString(_checksum(name, binary)),
        )
        builder.StartObject(len(fields))
        for slot, field in enumerate(fields):
            builder.PrependUOffsetTRelativeSlot(slot, field, 0)
        tables.append(builder.EndObject())
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    builder.Finish(builder.EndObject(), file_identifier=IDENTIFIER)
    return bytes(builder.Output())


def is_marked(data: bytes) -> bool:
    return IDENTIFIER in (data[4:8], data[8:12])


def decode(data: bytes) -> dict[str, bytes]:
    """Takes the file with or without its identifier, and with or without its size in front.

    Programs that have no checksum, as Arm NN's own, are left out.
    """
    reader = _Reader(data)
    start = 4 if reader.number("<I", 0) == len(data) - 4 else 0
    vector = reader.field(reader.follow(start), 0)
    if vector is None:
        raise Damaged("it lists no programs")
    programs, total = {}, 0
    for i in range(len(reader.vector(vector, 4)) // 4):
        table = reader.follow(vector + 4 + 4 * i)
        name, binary, checksum = (
            None if (at := reader.field(table, slot)) is None else reader.vector(at)
            for slot in range(3)
        )
        if name is None or binary is None or (total := total + len(binary) + len(name)) > len(data):
            raise Damaged("a program is incomplete")
        if checksum is not None:
            programs[text := name.decode(errors="replace")] = binary
            if checksum != _checksum(text, binary).encode():
                raise Damaged("a checksum does not match")
    return programs


def _checksum(name: str, binary: bytes) -> str:
    return hashlib.sha256(name.encode() + b"\0" + binary).hexdigest()


class _Reader:
    """Checks every offset, which the flatbuffers library does not."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def _bytes(self, at: int, count: int) -> bytes:
        if at < 0 or at + count > len(self._data):
            raise Damaged("it is cut short, or points outside itself")
        return self._data[at : at + count]

    def number(self, layout: str, at: int) -> int:
        return int(struct.unpack(layout, self._bytes(at, struct.calcsize(layout)))[0])

    def follow(self, at: int) -> int:
        return at + self.number("<I", at)

    def vector(self, at: int, item_bytes: int = 1) -> bytes:
        return self._bytes(at + 4, self.number("<I", at) * item_bytes)

    def field(self, table: int, slot: int) -> int | None:
        layout, entry = table - self.number("<i", table), 4 + 2 * slot
        offset = self.number("<H", layout + entry) if entry < self.number("<H", layout) else 0
        return self.follow(table + offset) if offset else None
