"""Keeps what Node has made, so that it need not start again. It lies within the folder of src/compiler/cache.ts."""

import contextlib
import functools
import hashlib
import json
import os
import re
import struct
import tempfile
import warnings
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

from ._bundle import PretickError
from ._compiler import MAIN, find_module

# An entry is this, and then frames, each after its length and its CRC-32. A length of _END closes it.
_HEADER = b"PTKC" + struct.pack("<I", 1)
_FRAME = struct.Struct("<II")
_END = 2**32 - 1
_ENTRY_NAME = re.compile(r"pretick-[0-9a-f]{64}\.")
_LIMIT = "PRETICK_RESEARCH_CACHE_GB"
_DEFAULT_GB = 16


class Missing(Exception):
    """The entry is not there, or is damaged from here on."""


def digest_of(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def stamp_of(path: str | Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _compiler_stamp() -> str:
    """A version number would miss edits."""
    walk = os.walk(find_module(MAIN).parents[1])
    modules = sorted(f"{folder}/{name}" for folder, _, names in walk for name in names if name.endswith(".js"))
    return hashlib.sha256(repr([stamp_of(module) for module in modules]).encode()).hexdigest()


def _max_bytes() -> float:
    try:
        return float(os.environ.get(_LIMIT) or _DEFAULT_GB) * 2**30
    except ValueError:
        raise PretickError(f"{_LIMIT} is {os.environ[_LIMIT]!r}, which is not a number of gigabytes") from None


def _folder() -> Path | None:
    try:
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        shared = Path(os.environ.get("PRETICK_CACHE") or Path(caches, "pretick"))
        for folder in (shared, shared / "research"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Whoever can write here can make us run their code.
            if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
                raise PermissionError(f"other users can write to {folder}")
    except (OSError, RuntimeError) as error:
        warnings.warn(f"running without a cache: {error}", stacklevel=2)
        return None
    return folder


class Entry:
    """A file that appears whole or not at all, and is checked as it is read. A cache that fails only misses."""

    def __init__(self, kind: str, key: object) -> None:
        """`key` is JSON of all that the content depends on, apart from the compiler's own code."""
        self._max_bytes = _max_bytes()
        folder = _folder() if self._max_bytes > 0 else None
        digest = hashlib.sha256(json.dumps([_compiler_stamp(), key]).encode()).hexdigest()
        self._path = folder and folder / f"pretick-{digest}.{kind}"

    def exists(self) -> bool:
        return self._path is not None and self._path.exists()

    def read(self) -> Iterator[bytes]:
        if self._path is None:
            raise Missing
        try:
            with self._path.open("rb") as file:
                os.utime(file.fileno())
                size = os.fstat(file.fileno()).st_size
                if file.read(len(_HEADER)) != _HEADER:
                    raise Missing
                while (head := _FRAME.unpack(file.read(_FRAME.size))) != (_END, _END):
                    frame = file.read(min(head[0], size))
                    if head != (len(frame), zlib.crc32(frame, len(frame) + 1)):
                        raise Missing
                    yield frame
        except (OSError, struct.error) as error:
            raise Missing from error

    def write(self, frames: Iterable[bytes], is_current: Callable[[], bool]) -> Generator[bytes, None, None]:
        """Passes the frames on. Once the last has passed, it keeps them if what they were made from `is_current`."""
        with contextlib.ExitStack() as cleanup:
            draft = None
            if self._path:
                with contextlib.suppress(OSError):
                    draft, name = tempfile.mkstemp(".part", f"{self._path.name}.", self._path.parent)
                    cleanup.callback(os.close, draft)
                    cleanup.callback(Path(name).unlink, missing_ok=True)
            whole = draft is not None and self._append(draft, _HEADER)
            for frame in frames:
                if draft is not None and whole:
                    whole = self._append(draft, _FRAME.pack(len(frame), zlib.crc32(frame, len(frame) + 1)), frame)
                yield frame
            if self._path and draft is not None and whole and self._append(draft, _FRAME.pack(_END, _END)):
                with contextlib.suppress(OSError):
                    if is_current():
                        os.replace(name, self._path)
                        self._evict(self._path.parent)

    def _append(self, draft: int, *parts: bytes) -> bool:
        size = sum(map(len, parts))
        with contextlib.suppress(OSError):
            if os.fstat(draft).st_size + size <= self._max_bytes and os.writev(draft, parts) == size:
                return True
        # The disk may be full, and the caller may need it.
        with contextlib.suppress(OSError):
            os.ftruncate(draft, 0)
        return False

    def _evict(self, folder: Path) -> None:
        """Removes what was used longest ago, the drafts of killed processes included. An open file stays readable."""
        entries = []
        for path in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                entries += [(path.stat().st_mtime_ns, path.stat().st_size, path)] if _ENTRY_NAME.match(path.name) else []
        held = 0
        for _, size, path in sorted(entries, reverse=True):
            held += size
            if held > self._max_bytes:
                path.unlink(missing_ok=True)
