import threading
from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, Self

from . import _native
from ._errors import QuernError

# Python hears Ctrl-C between waits.
WAIT_SECONDS = 0.05


@dataclass(frozen=True)
class Summary:
    finish: Literal["end", "stop", "length", "context"]
    """The model ended its reply, a stop string came, `max_tokens` was reached, or the context is full."""
    prompt_tokens: int
    reused_tokens: int
    """Those of the prompt that an earlier call had already read."""
    generated_tokens: int
    prompt_seconds: float
    generation_seconds: float


class Reply:
    """A reply that the model has started on. Loop over it for the pieces as they come, or wait for `text`.

    Leaving the loop early, Ctrl-C during a wait, `close()` and dropping the last reference all stop the work.
    """

    def __init__(self, job: _native.Job, prompt_tokens: int) -> None:
        self._job = job
        self._prompt_tokens = prompt_tokens
        self._turn = threading.Lock()
        self._events: list[tuple[int, str]] = []
        self._summary: Summary | None = None
        self._failure: QuernError | None = None
        self._is_stopped = False

    def __iter__(self) -> Generator[str, None, None]:
        """From the start of the reply. A piece is one or more whole characters."""
        try:
            index = 0
            while self._wait_for(index):
                if piece := self._events[index][1]:
                    yield piece
                index += 1
        finally:
            self.close()

    @property
    def text(self) -> str:
        """Waits for the whole reply. It is an error if that was stopped."""
        self._wait_for_all()
        return self.text_so_far

    @property
    def text_so_far(self) -> str:
        """What has been read, without waiting."""
        return "".join(piece for _, piece in self._events)

    @property
    def tokens(self) -> list[int]:
        """Waits as `text` does. The token that ends the reply is among them."""
        self._wait_for_all()
        return [token for token, _ in self._events]

    @property
    def summary(self) -> Summary:
        """Waits as `text` does."""
        return self._wait_for_all()

    def close(self) -> None:
        """Stops the work. A loop over the reply, in any thread, then ends."""
        self._is_stopped = True
        self._job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _wait_for_all(self) -> Summary:
        for _ in self:
            pass
        if self._summary is None:
            raise QuernError(
                "cancelled", "the reply was stopped before its end: text_so_far has what was read"
            )
        return self._summary

    def _wait_for(self, index: int) -> bool:
        """False if the reply ends before that token."""
        while True:
            with self._turn:
                if index < len(self._events):
                    return True
                if self._failure is not None:
                    raise QuernError(*self._failure.args)
                if self._summary is not None or self._is_stopped:
                    return False
                self._take_next()

    def _take_next(self) -> None:
        try:
            event = self._job.next(WAIT_SECONDS)
        except QuernError as error:
            if not self._is_stopped:
                self._failure = error.with_traceback(None)
            return
        if isinstance(event, tuple):
            self._events.append(event)
        elif event is not None:
            self._summary = Summary(prompt_tokens=self._prompt_tokens, **event)
