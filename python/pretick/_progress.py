"""Shows how far a call has come, once it has run long enough for someone to wonder."""

import sys
from time import monotonic

QUIET_SECONDS = 2.0
SECONDS_BETWEEN_UPDATES = 0.2
BAR_WIDTH = 24


class Progress:
    """`with Progress("scoring", total) as progress: progress.update(done)`. It keeps to one line, and clears it at the end."""

    def __init__(self, doing: str, total: float) -> None:
        self._doing = doing
        self._total = total
        self._due = monotonic() + QUIET_SECONDS
        self._width = 0

    def __enter__(self) -> "Progress":  # noqa: PYI034 (`Self` needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._show(" " * self._width + "\r")

    def update(self, done: float) -> None:
        now = monotonic()
        if now < self._due:
            return
        self._due = now + SECONDS_BETWEEN_UPDATES
        share = min(done / self._total, 1) if self._total > 0 else 1
        line = f"{'█' * round(share * BAR_WIDTH):░<{BAR_WIDTH}} {share:4.0%} {self._doing}"
        self._width = len(line)
        self._show(line)

    @staticmethod
    def _show(line: str) -> None:
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
