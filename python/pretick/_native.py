"""Loads a model's code, and calls it."""

import ctypes
import mmap
import secrets
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bundle import ALIGNMENT, Artifact, PretickError, is_for_gpu

HUGE_PAGE = 2 << 20
HUGE_PAGES_FROM = 256 << 10

# Linux's own numbers. A Python that was built for old systems, as conda-forge's is, lacks some of its names and calls.
MADV_HUGEPAGE = 14
MFD_CLOEXEC = 1

Memory = NDArray[np.uint8]

_libc = ctypes.PyDLL(None)
_HAS_MEMFD = sys.platform == "linux" and hasattr(_libc, "memfd_create")


def address_of(array: Any) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        # The quicker way refuses arrays that are read-only or empty.
        return int(array.ctypes.data)


def _pointer(memory: Memory) -> ctypes.c_void_p:
    return ctypes.c_void_p(address_of(memory))


def _aligned(block: Memory, size: int, alignment: int) -> Memory:
    return block[-block.ctypes.data % alignment :][:size]


def allocate(size: int) -> Memory:
    return _aligned(np.zeros(size + ALIGNMENT, np.uint8), size, ALIGNMENT)


def _place(weights: memoryview) -> Memory:
    """Large weights go on huge pages, where they do not evict each other from the L2 cache."""
    if len(weights) >= HUGE_PAGES_FROM and sys.platform == "linux":
        pages = np.frombuffer(mmap.mmap(-1, len(weights) + 2 * HUGE_PAGE, mmap.MAP_PRIVATE), np.uint8)
        _libc.madvise(_pointer(pages), ctypes.c_size_t(pages.size), MADV_HUGEPAGE)
        block = _aligned(pages, len(weights), HUGE_PAGE)
    else:
        block = allocate(len(weights))
    block[:] = weights
    return block


def _open(code: memoryview) -> ctypes.PyDLL:
    """Calls keep the interpreter's lock: that is faster, and no other thread can unload the code under them."""
    descriptor = _libc.memfd_create(b"pretick", MFD_CLOEXEC) if _HAS_MEMFD else -1
    if descriptor >= 0:
        with open(descriptor, "wb") as file:
            file.write(code)
            file.flush()
            # The loader takes a path that it knows for the code that it has, so each load spells it differently.
            detour = f"{secrets.randbits(128):b}".replace("0", "/").replace("1", "./")
            return ctypes.PyDLL(f"/proc/self/fd/{detour}{file.fileno()}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        path.write_bytes(code)
        return ctypes.PyDLL(str(path))


def _close(library: ctypes.PyDLL, held: dict[str, Memory]) -> None:
    if hasattr(library, "pretick_unload"):
        library.pretick_unload(_pointer(held["weights"]), None)
    # The memory must outlive the model's threads, which unloading ends.
    _libc.dlclose(ctypes.c_void_p(library._handle))
    held.clear()


class _Code:
    """The library stays loaded, and `held` allocated, while anything refers to this."""

    def __init__(self, library: ctypes.PyDLL, held: dict[str, Memory]) -> None:
        self.held = held
        # At exit, other threads may still be calling.
        weakref.finalize(self, _close, library, held).atexit = False  # type: ignore[misc]


def _close_stream(code: "weakref.ref[_Code]", library: ctypes.PyDLL, memory: Memory) -> None:
    if loaded := code():
        library.pretick_close(_pointer(loaded.held["weights"]), _pointer(memory))


class Executable:
    """Code and weights. A model, its sessions and its streams share one."""

    def __init__(self, artifact: Artifact, pin: Sequence[int] = ()) -> None:
        self.manifest = artifact.manifest
        try:
            self._library = _open(artifact.code)
        except OSError as error:
            raise PretickError(f"this system cannot load the model's code: {str(error).split(': ', 1)[-1]}") from error
        self._held = {"weights": _place(artifact.weights)}
        self._code: _Code | None = _Code(self._library, self._held.copy())
        if self.manifest.get("threads", 1) > 1:
            self._library.pretick_start_threads((ctypes.c_int32 * len(pin))(*pin), len(pin), 0)
        self._on_gpu = is_for_gpu(self.manifest)
        if self._on_gpu and (status := self._library.pretick_open(_pointer(self._held["weights"]), None)):
            self._library.pretick_driver_error.restype = ctypes.c_char_p
            name = self._library.pretick_driver_error().decode()
            self.unload()
            raise PretickError(self.manifest["failures"][status - 1] + (name and f" ({name})"))

    def track(self, stream: object, memory: Memory) -> None:
        """On a GPU, frees the stream's memory there once it has gone."""
        if self._on_gpu and self._code:
            weakref.finalize(stream, _close_stream, weakref.ref(self._code), self._library, memory).atexit = False  # type: ignore[misc]

    def fetch(self, memory: Memory) -> None:
        """On a GPU, copies what a snapshot needs into a stream's memory."""
        if self._on_gpu:
            self.bind("fetch", memory)()

    def bind(self, name: str, memory: Memory, failures: Sequence[str] = (), unlocked: bool = False) -> Callable[[], int]:
        """The hot path. Without declared argument types, ctypes passes pointers made in advance as they are.

        An `unlocked` call lets other threads run, so it is only for code that they cannot unload: see `borrow`.
        """
        self.require_loaded()
        found, held = self._library[f"pretick_{name}"], self._held
        entry = ctypes.cast(found, ctypes.CFUNCTYPE(ctypes.c_int32)) if unlocked else found
        weights, address = _pointer(held["weights"]), memory.ctypes.data_as(ctypes.c_void_p)

        def call() -> int:
            if not held:
                self.require_loaded()
            status: int = entry(weights, address)
            if status > 0:
                raise PretickError((failures or self.manifest["failures"])[status - 1])
            return status

        return call

    def addresses(self, name: str, memory: Memory) -> tuple[int, int, int]:
        """An entry point and its two arguments, for other native code to call."""
        entry = ctypes.cast(self._library[f"pretick_{name}"], ctypes.c_void_p)
        return entry.value or 0, self._held["weights"].ctypes.data, memory.ctypes.data

    def hold_while_busy(self, memory: Memory) -> None:
        """There is one background task at a time, so the last one's memory may go when the next begins."""
        if self._code:
            self._code.held["busy"] = memory

    def borrow(self) -> object:
        """While the result is held, `unload` refuses new calls but leaves the code for those under way."""
        return self._code

    def require_loaded(self) -> None:
        if not self._held:
            raise PretickError("this model was disposed: load it again to use it")

    def unload(self) -> None:
        self._held.clear()
        self._code = None
