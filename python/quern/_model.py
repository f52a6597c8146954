"""Devices, and what all kinds of model have in common."""

import importlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypedDict

from . import _native
from ._arguments import LARGEST_INT64, count, optional_string, refuse_unknown, whole
from ._listener import Listener, Progress

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.note_fork)


@dataclass(frozen=True)
class Device:
    name: str
    """As the option `device` takes it."""
    description: str
    variant: str
    """The instruction set or tier of its kernels. It may be empty."""


def devices() -> list[Device]:
    """Those of this machine that have a plugin."""
    found = json.loads(_native.describe_runtime(Listener()))["devices"]
    return [Device(device["name"], device["description"], device["variant"]) for device in found]


class LoadOptions(TypedDict, total=False):
    """Keywords that every kind of model takes. None asks for the default."""

    device: str | None
    """Such as "cpu", "cuda:1" or "vulkan", or several with commas between. By default the best."""
    threads: int | None
    """By default the cores that affinity and the container's quota allow."""
    gpu_layers: int | None
    """The last so many layers go to the GPUs, or with -1 all. By default as many as fit."""
    gpu_memory: int | None
    """The bytes to use on each GPU. By default what is free, less 512 MiB."""
    on_progress: Callable[[Progress], object] | None
    """Hears of downloading and loading."""


class Request:
    """What to load and how, as the extension reads it."""

    def __init__(
        self,
        name: str | os.PathLike[str],
        options: LoadOptions,
        *,
        context_tokens: int | None = None,
        parallel: int | None = None,
        cache_type: str | None = None,
    ) -> None:
        refuse_unknown(options, LoadOptions.__annotations__)
        # A path object that leads nowhere is not to be taken for a hub name.
        self.name = os.fsencode(name if isinstance(name, str) else os.path.join(os.getcwd(), name))
        self.device = optional_string("device", options.get("device"))
        self.threads = count("threads", options.get("threads"))
        layers = options.get("gpu_layers")
        self.gpu_layers = None if layers is None else whole("gpu_layers", layers, -1)
        self.gpu_memory = count("gpu_memory", options.get("gpu_memory"), LARGEST_INT64)
        self.context_tokens = count("context_tokens", context_tokens)
        self.parallel = count("parallel", parallel)
        self.cache_type = optional_string("cache_type", cache_type)
        self.listener = Listener(options.get("on_progress"))


class Model:
    def __init__(
        self, name: str | os.PathLike[str], handles: _native.Text | _native.Embedding | _native.Speech
    ) -> None:
        # Left to the extension, this would abort the process if Python ended meanwhile.
        importlib.import_module("numpy")
        self._handles = handles
        self._facts: dict[str, Any] = handles.facts()
        self.name: str = os.fspath(name)
        self.architecture: str = self._facts["architecture"]
        self.device = Device(*self._facts["device"])

    def close(self) -> None:
        """Frees the model's memory now, as dropping the last reference would. Calls in progress fail."""
        self._handles.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<quern.{type(self).__name__} {self.name!r} on {self.device.name}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model cannot be copied or pickled: share it between threads, or load it again")

    def _listener(self, on_progress: Callable[[Progress], object] | None = None) -> Listener:
        return Listener(on_progress, self._handles.check)
