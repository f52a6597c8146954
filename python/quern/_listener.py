"""What the library tells Python during a call."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from ._errors import QuernWarning


@dataclass(frozen=True)
class Progress:
    what: str
    """For people to read, such as a file's name or "loading". The words may change."""
    done: int
    total: int
    """0 if unknown."""


class Listener:
    """Whatever a method raises, KeyboardInterrupt included, cancels the call and comes out of it."""

    def __init__(
        self,
        on_progress: Callable[[Progress], object] | None = None,
        check: Callable[[], object] | None = None,
    ) -> None:
        self.on_progress = on_progress
        self.check = check

    def progress(self, what: str, done: int, total: int) -> None:
        if self.check is not None:
            self.check()
        if self.on_progress is not None:
            self.on_progress(Progress(what, done, total))

    def warn(self, message: str) -> None:
        level, frame = 1, inspect.currentframe()
        while frame is not None and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(message, QuernWarning, stacklevel=level)
