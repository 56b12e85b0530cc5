"""Makes, checks and maps the files that src/edge/shm/layout.ts defines."""

import errno
import fcntl
import io
import mmap
import os
import platform
import stat
import tempfile
import threading
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError

MAGIC = b"PTKRING"
VERSION = 1
KINDS = {"signals": 1, "events": 2}
HEADER = np.dtype(
    {
        "names": ["magic", "version", "kind", "lanes", "capacity", "names", "names_bytes", "stopped", "requests"],
        "formats": ["S8", *["<u4"] * 8],
        "offsets": [0, 8, 12, 16, 20, 24, 28, 32, 64],
        "itemsize": 128,
    }
)
LANE_HEAD_BYTES = 128
RECORD_BYTES = 64
CAPACITIES = [1 << bits for bits in range(4, 23)]

RingState = Literal["running", "stopped", "died", "restarted"]

_KEEPS_ORDER = platform.machine() in ("x86_64", "AMD64")


def _open_own(path: str, kind: str) -> tuple[io.FileIO, np.void]:
    """In a folder that all may write to, another user's file could forge signals."""
    try:
        file = io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise PretickError(f"the ring {path} is a symbolic link") from None
        raise
    info = os.fstat(file.fileno())
    start = file.read(HEADER.itemsize) if stat.S_ISREG(info.st_mode) else b""
    header: np.void = np.frombuffer(start.ljust(HEADER.itemsize, b"\0"), HEADER)[0]
    if header["magic"] != MAGIC:
        reason = "is some other kind of file"
    elif info.st_uid != os.geteuid() or info.st_mode & 0o077:
        reason = "must belong to this user, and be closed to all others"
    elif header["kind"] != KINDS[kind]:
        reason = f"does not hold {kind}"
    else:
        return file, header
    file.close()
    raise PretickError(f"the ring {path} {reason}")


def _has_writer(file: io.FileIO) -> bool:
    """The writer holds a lock, which the system releases however it ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


class RingFile:
    def __init__(self, path: str, file: io.FileIO, header: np.void, access: int) -> None:
        version, lanes, capacity, names_bytes = (int(header[key]) for key in ("version", "lanes", "capacity", "names_bytes"))
        lanes_at = HEADER.itemsize + names_bytes
        lane_bytes = LANE_HEAD_BYTES + RECORD_BYTES * capacity
        size = lanes_at + lanes * lane_bytes
        if version != VERSION:
            file.close()
            raise PretickError(f"the ring {path} has format {version}, and this Pretick reads {VERSION}")
        if capacity not in CAPACITIES or not lanes or lanes_at % HEADER.itemsize or size != os.fstat(file.fileno()).st_size:
            file.close()
            raise PretickError(f"the ring {path} is damaged")
        memory = np.frombuffer(mmap.mmap(file.fileno(), size, access=access), np.uint8)
        by_lane = memory[lanes_at:].reshape(lanes, lane_bytes)
        self.capacity = capacity
        self.names = tuple(memory[HEADER.itemsize : lanes_at].tobytes().decode().split("\0")[: int(header["names"])])
        self.header: NDArray[np.void] = memory[: HEADER.itemsize].view(HEADER)
        self.lasts: list[NDArray[np.uint64]] = [lane[:8].view(np.uint64) for lane in by_lane]
        self.lanes: list[NDArray[np.uint8]] = [lane[LANE_HEAD_BYTES:] for lane in by_lane]
        self._path = os.path.abspath(path)
        self._file = file
        self._lock = threading.Lock()
        self._lock.acquire()

    @classmethod
    def open(cls, path: str, kind: str) -> "RingFile":
        return cls(path, *_open_own(path, kind), mmap.ACCESS_READ)

    @classmethod
    def create(cls, path: str, kind: str, names: Sequence[str], capacity: int) -> "RingFile":
        """Replaces a ring whose writer has gone, and no other file."""
        if capacity not in CAPACITIES:
            raise PretickError(f"a ring's capacity is a power of two from {CAPACITIES[0]} to {CAPACITIES[-1]}")
        if os.path.lexists(path):
            with _open_own(path, kind)[0] as old:
                if _has_writer(old):
                    raise PretickError(f"the ring {path} is being written by another sender")
        text = "".join(f"{name}\0" for name in names).encode()
        text += bytes(-len(text) % HEADER.itemsize)
        header = np.zeros(1, HEADER)
        header[0] = (MAGIC, VERSION, KINDS[kind], 1, capacity, len(names), len(text), 0, 0)
        descriptor, draft = tempfile.mkstemp(prefix=os.path.basename(path) + ".", dir=os.path.dirname(path) or ".")
        file = io.FileIO(descriptor, "r+")
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Every page is written now, since one that a full file system cannot give later raises SIGBUS.
            with open(descriptor, "wb", closefd=False) as buffered:
                buffered.write(header.view(np.uint8).tobytes() + text + bytes(LANE_HEAD_BYTES + RECORD_BYTES * capacity))
            os.replace(draft, path)
        except BaseException:
            file.close()
            os.unlink(draft)
            raise
        return cls(path, file, header[0], mmap.ACCESS_WRITE)

    def fence(self) -> None:
        """Python has no fence, but on Arm no access passes a lock's release followed by its acquisition."""
        if not _KEEPS_ORDER:
            self._lock.release()
            self._lock.acquire()

    @property
    def state(self) -> RingState:
        try:
            if os.lstat(self._path).st_ino != os.fstat(self._file.fileno()).st_ino:
                return "restarted"
        except FileNotFoundError:
            pass
        is_locked = _has_writer(self._file)
        return "stopped" if self.header["stopped"][0] else "running" if is_locked else "died"

    def close(self) -> None:
        """The memory is unmapped with its last view."""
        fcntl.flock(self._file, fcntl.LOCK_UN)
        self._file.close()
