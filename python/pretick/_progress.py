"""Shows how far a call has come, once it has run long enough for someone to wonder."""

import sys
from math import inf
from time import monotonic
from typing import TypeVar

QUIET_SECONDS = 2.0
SECONDS_BETWEEN_UPDATES = 0.2
BAR_WIDTH = 24

_Line = TypeVar("_Line", bound="StatusLine")


def _is_log() -> bool:
    """A file or a pipe would keep every state of the line. A notebook is no terminal either, but it replaces `sys.stderr`."""
    return sys.stderr is None or (sys.stderr is sys.__stderr__ and not sys.stderr.isatty())


class StatusLine:
    """One line of `sys.stderr` that is drawn over, and gone at the end. It uses no escape codes, which notebooks lack."""

    def __init__(self) -> None:
        self._due = inf if _is_log() else monotonic() + QUIET_SECONDS
        self._width = 0

    def __enter__(self: _Line) -> _Line:  # noqa: PYI019 (`Self` needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def show(self, text: str) -> None:
        now = monotonic()
        if now >= self._due:
            self._due = now + SECONDS_BETWEEN_UPDATES
            self._width = max(self._width, len(text))
            print(f"\r{text:<{self._width}}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0


class Progress(StatusLine):
    """`with Progress("scoring", total) as progress: progress.update(done)`"""

    def __init__(self, doing: str, total: float) -> None:
        super().__init__()
        self._doing = doing
        self._total = total

    def update(self, done: float) -> None:
        share = min(done / self._total, 1) if self._total > 0 else 1
        self.show(f"{'█' * round(share * BAR_WIDTH):░<{BAR_WIDTH}} {share:4.0%} {self._doing}")
