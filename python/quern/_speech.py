import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._arguments import count, optional_string, whole, wrong_type
from ._errors import QuernError
from ._listener import Progress
from ._model import LoadOptions, Model, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Segment:
    start: float
    """In seconds from the start of the recording."""
    end: float
    text: str
    language: str
    """A code such as "en"; empty if the model has no notion of it."""


@dataclass(frozen=True)
class Transcript:
    text: str
    segments: list[Segment]


@dataclass
class Order:
    """How to transcribe, as the extension reads it, and the segments so far."""

    language: str
    translate: bool
    prompt: str
    beam: int
    on_segment: Callable[[Segment], object] | None
    segments: list[Segment] = field(default_factory=list)

    def add(self, start: float, end: float, text: str, language: str) -> None:
        self.segments.append(Segment(start, end, text, language))
        if self.on_segment is not None:
            self.on_segment(self.segments[-1])


def mono_samples(audio: object) -> "NDArray[np.float32]":
    import numpy as np

    samples = np.asarray(audio)
    if samples.dtype.kind == "O" or samples.ndim == 0:
        raise wrong_type("audio", audio, "a path, a file's bytes or an array of samples")
    if samples.dtype.kind != "f" or samples.ndim != 1:
        found = f"the samples are {samples.dtype} of shape {samples.shape}"
        raise QuernError("invalid_argument", f"{found}: give one channel of floats from -1 to 1")
    return np.require(samples, np.float32, ["C_CONTIGUOUS", "ALIGNED"])


class SpeechModel(Model):
    """Whisper or Parakeet. Any number of threads may use it at once. `name` is as for a TextModel."""

    _handles: _native.Speech

    def __init__(self, name: str | os.PathLike[str], **options: Unpack[LoadOptions]) -> None:
        request = Request(name, options)
        super().__init__(name, _native.Speech(request, request.listener))
        self.sample_rate: int = self._facts["sample_rate"]
        self.languages: tuple[str, ...] = tuple(self._facts["languages"])

    def transcribe(
        self,
        audio: "str | os.PathLike[str] | bytes | NDArray[np.floating[Any]]",
        *,
        sample_rate: int | None = None,
        language: str | None = None,
        translate: bool = False,
        prompt: str | None = None,
        beam: int = 1,
        on_segment: Callable[[Segment], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Transcript:
        """Of a recording's path, its bytes, or mono samples from -1 to 1 with their `sample_rate`.

        `language` is a code or an English name, and by default detected. `translate` writes English, whatever
        is spoken. `prompt` guides spelling and style. `on_segment` gets each segment as it is made.
        """
        order = Order(
            optional_string("language", language),
            bool(translate),
            optional_string("prompt", prompt),
            count("beam", beam),
            on_segment,
        )
        listener = self._listener(on_progress)
        if not isinstance(audio, str | os.PathLike | bytes | bytearray):
            samples = mono_samples(audio)
            if sample_rate is None:
                raise QuernError("invalid_argument", "samples do not tell their rate: give sample_rate")
            self._handles.transcribe_samples(samples, whole("sample_rate", sample_rate, 1), order, listener)
        elif sample_rate is not None:
            raise QuernError("invalid_argument", "a recording tells its own rate: leave sample_rate out")
        elif isinstance(audio, bytes | bytearray):
            self._handles.transcribe_bytes(bytes(audio), order, listener)
        else:
            self._handles.transcribe_file(os.fsencode(audio), order, listener)
        return Transcript(" ".join(segment.text for segment in order.segments), order.segments)
