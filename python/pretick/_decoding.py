"""The events of one instrument's recordings: from the cache, or from src/cli/python/decode.ts while it decodes them."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ._bundle import Json, PretickError
from ._cache import Entry, Missing, digest_of, stamp_of
from ._compiler import find_module, find_node
from ._events import EVENT, Events

_DECODER = "cli/python/decode.js"
# With room for some frames, the decoder does not wait while the pipeline runs.
_PIPE_BYTES = 1 << 20
_LOBSTER_PART = re.compile(r"(?<=\d_)(message|orderbook)(?=_\d+\.)")


def _with_twins(paths: Sequence[Path]) -> list[Path]:
    """Either of LOBSTER's two files stands for both."""
    twins = (path.parent / _LOBSTER_PART.sub(part, path.name) for path in paths for part in ("message", "orderbook"))
    return [*paths, *(twin for twin in twins if twin not in paths and twin.exists())]


class Decoding:
    """It starts Node at once if it needs it, so that instruments are decoded side by side. `cleanup` ends that."""

    def __init__(
        self, paths: Sequence[Path], request: Json, shown: Mapping[Path, str], cleanup: contextlib.ExitStack
    ) -> None:
        """`shown` has what to call a temporary file in a message."""
        self.position = ""
        self._request = {**request, "paths": list(map(str, paths))}
        self._shown = shown
        self._cleanup = cleanup
        try:
            self._stamps = {path: stamp_of(path) for path in _with_twins(paths)}
            if others := [path for path in paths if not path.is_file()]:
                raise PretickError(f"cannot read {others[0]}: it is {'a folder' if others[0].is_dir() else 'not a file'}")
            # Some readers take the date or the vendor from a file's name.
            files = [(path.name, digest_of(path)) for path in self._stamps]
        except OSError as error:
            raise PretickError(f"cannot read {error.filename}: {error.strerror}") from error
        self._entry = Entry("events", [request, len(paths), files])
        self._decoded = None if self._entry.exists() else self._decode()

    def __iter__(self) -> Iterator[Events]:
        """Once it has ended, `position` says where the decoder stands."""
        frames = self._frames()
        for frame in iter(frames.__next__, b""):
            yield np.frombuffer(frame, EVENT)
        [self.position] = (frame.decode() for frame in frames)

    def _frames(self) -> Iterator[bytes]:
        taken = 0
        if self._decoded is None:
            with contextlib.suppress(Missing):
                for frame in self._entry.read():
                    yield frame
                    taken += 1
                return
        yield from itertools.islice(self._decoded or self._decode(), taken, None)

    def _decode(self) -> Iterator[bytes]:
        argv, cleanup = [find_node(), str(find_module(_DECODER))], self._cleanup
        request, errors = (cleanup.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        request.write(json.dumps(self._request).encode())
        request.seek(0)
        child = cleanup.enter_context(subprocess.Popen(argv, stdin=request, stdout=subprocess.PIPE, stderr=errors))
        cleanup.callback(child.kill)
        assert child.stdout
        if hasattr(fcntl, "F_SETPIPE_SZ"):
            with contextlib.suppress(OSError):
                fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        stored = self._entry.write(self._receive(child, errors), self._is_current)
        return cleanup.enter_context(contextlib.closing(stored))

    def _receive(self, child: "subprocess.Popen[bytes]", errors: IO[bytes]) -> Iterator[bytes]:
        assert child.stdout
        while head := child.stdout.read(4):
            length = int.from_bytes(head, "little")
            frame = child.stdout.read(length)
            if len(head) + len(frame) == 4 + length:
                yield frame
        if child.wait() == 0:
            return
        errors.seek(0)
        message = os.fsdecode(errors.read()).strip().removeprefix("pretick: ")
        for path, name in self._shown.items():
            message = message.replace(str(path), name)
        raise PretickError(message or f"the decoder failed with status {child.returncode}")

    def _is_current(self) -> bool:
        """A file that is still being recorded is no longer the one that was hashed."""
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())
