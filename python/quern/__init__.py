"""Runs language, embedding and speech models from GGUF files and Hugging Face folders."""

from . import _native
from ._embedding import EmbeddingModel
from ._errors import QuernError, QuernWarning
from ._listener import Progress
from ._model import Device, LoadOptions, devices
from ._reply import Reply, Summary
from ._speech import Segment, SpeechModel, Transcript
from ._text import GenerateOptions, TextModel

__version__: str = _native.version()

__all__ = [
    "Device",
    "EmbeddingModel",
    "GenerateOptions",
    "LoadOptions",
    "Progress",
    "QuernError",
    "QuernWarning",
    "Reply",
    "Segment",
    "SpeechModel",
    "Summary",
    "TextModel",
    "Transcript",
    "devices",
]

# So that tracebacks and pickles hold only the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
