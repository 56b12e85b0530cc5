"""Reads and writes the container that src/runtime/snapshot.ts defines."""

import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ._bundle import CHECKED_FROM, HEADER, PretickError

MAGIC = b"PTKS"
VERSION = 1


def encode_snapshot(identity: str, contents: Sequence[bytes], trailer: bytes = b"") -> bytes:
    """The checksum covers a trailer, and a reader that does not need it passes it over."""
    parts = [identity.encode(), *contents]
    checked = b"".join([struct.pack(f"<{len(parts) + 1}I", len(parts), *map(len, parts)), *parts, trailer])
    return MAGIC + struct.pack("<II", VERSION, zlib.crc32(checked)) + checked


def open_snapshot(data: object) -> tuple[list[bytes], bytes]:
    """Its parts, of which the first says whose it is, and its trailer."""
    data = bytes(data) if isinstance(data, bytes | bytearray | memoryview) else b""
    if len(data) < HEADER.size or not data.startswith(MAGIC):
        raise PretickError("restore() takes the bytes that snapshot() returned")
    _, version, checksum, count = HEADER.unpack_from(data)
    if version != VERSION:
        raise PretickError(f"this snapshot has format {version}, and this Pretick reads format {VERSION}: upgrade it")
    first = HEADER.size + 4 * count
    if first > len(data) or checksum != zlib.crc32(data[CHECKED_FROM:]):
        raise PretickError("this snapshot is damaged or cut short")
    ends = list(accumulate(struct.unpack_from(f"<{count}I", data, HEADER.size), initial=first))
    return [data[start:end] for start, end in pairwise(ends)], data[ends[-1] :]


def decode_snapshot(identity: str, data: object, kind: str = "model") -> list[bytes]:
    parts, _ = open_snapshot(data)
    if parts[:1] != [identity.encode()]:
        raise PretickError(f"this snapshot is of another {kind}, or of other shapes, windows or states")
    return parts[1:]
