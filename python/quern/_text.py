import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypedDict, Unpack

from . import _native
from ._arguments import LARGEST_INT64, as_json, count, real, refuse_unknown, string, strings, token_ids, whole
from ._model import LoadOptions, Model, Request
from ._reply import Reply

if TYPE_CHECKING:  # the command starts sooner without them
    import numpy as np
    from numpy.typing import NDArray


class GenerateOptions(TypedDict, total=False):
    """Keywords of `chat` and `complete`. None asks for the default, which is the command line's."""

    max_tokens: int | None
    """By default until the model ends its reply or the context is full."""
    temperature: float | None
    """0.8 by default; 0 always picks the likeliest token."""
    top_k: int | None
    """40 by default; 0 keeps all."""
    top_p: float | None
    """0.95 by default."""
    min_p: float | None
    """0.05 by default."""
    repeat_penalty: float | None
    """1 by default, which is none. The penalties count the last 64 tokens."""
    frequency_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    """Random by default."""
    stop: str | Iterable[str] | None
    """The reply ends before any of these."""
    json_schema: Mapping[str, object] | None
    """The reply is JSON that satisfies it, unless a limit or a stop string cuts it short."""


def sampling_of(options: Mapping[str, object]) -> dict[str, float]:
    reals = ["temperature", "top_p", "min_p", "repeat_penalty", "frequency_penalty", "presence_penalty"]
    sampling = {name: real(name, options[name]) for name in reals if name in options}
    if "top_k" in options:
        sampling["top_k"] = whole("top_k", options["top_k"], 0)
    if "seed" in options:
        sampling["seed"] = whole("seed", options["seed"], 0, LARGEST_INT64)
    return sampling


class TextModel(Model):
    """A language model. Any number of threads may use it at once.

    `name` is a GGUF file, a folder in Hugging Face's layout, or a hub name, each with an optional `:QUANT`.
    `parallel` replies are made together, and the rest wait their turn. Each has `context_tokens`: by default
    as trained, up to 8,192. `cache_type` is "f16" or "q8_0".
    """

    _handles: _native.Text

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        context_tokens: int | None = None,
        parallel: int = 1,
        cache_type: str = "f16",
        **options: Unpack[LoadOptions],
    ) -> None:
        request = Request(
            name, options, context_tokens=context_tokens, parallel=parallel, cache_type=cache_type
        )
        super().__init__(name, _native.Text(request, request.listener))
        self._jobs: set[weakref.ref[_native.Job]] = (
            set()
        )  # a WeakSet cannot be read while a thread adds to it
        self.vocabulary_size: int = self._facts["vocabulary_size"]
        self.parameters: int = self._facts["parameters"]
        self.weight_bytes: int = self._facts["weight_bytes"]
        self.context_tokens: int = self._facts["context_tokens"]
        self.has_chat_template: bool = self._facts["has_chat_template"]

    def chat(
        self,
        messages: str | Iterable[Mapping[str, object]],
        *,
        variables: Mapping[str, object] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Reply:
        """Starts the reply to one question, or to a whole conversation with messages as in OpenAI's API.

        `variables` go to the chat template, such as `tools` or `enable_thinking`.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        request = as_json({**(variables or {}), "messages": list(messages)})
        return self._start(self._handles.tokenize_chat(request), True, options)

    def complete(self, prompt: str | Iterable[int], **options: Unpack[GenerateOptions]) -> Reply:
        """Starts to continue a text or token ids, with no chat template."""
        return self._start(self._tokens_of(prompt), False, options)

    def logits(self, prompt: str | Iterable[int]) -> "NDArray[np.float32]":
        """[tokens, vocabulary_size]: after each token of a text or of ids, the scores of the next."""
        return self._handles.logits(self._tokens_of(prompt), self._listener())

    def tokenize(self, text: str, *, add_special: bool = False) -> list[int]:
        """`add_special` adds the model's start and end tokens, as `complete` and `logits` do."""
        return self._handles.tokenize(string("text", text), bool(add_special))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """Bytes that make no character become U+FFFD."""
        return self._handles.detokenize(token_ids("tokens", tokens))

    def close(self) -> None:
        super().close()
        for reference in list(self._jobs):
            if job := reference():
                job.close()

    def _tokens_of(self, prompt: str | Iterable[int]) -> list[int]:
        return (
            self.tokenize(prompt, add_special=True)
            if isinstance(prompt, str)
            else token_ids("prompt", prompt)
        )

    def _start(self, prompt: list[int], is_chat: bool, options: GenerateOptions) -> Reply:
        refuse_unknown(options, GenerateOptions.__annotations__)
        given = {name: value for name, value in options.items() if value is not None}
        job = self._handles.start(
            prompt,
            is_chat,
            count("max_tokens", given.get("max_tokens"), LARGEST_INT64),
            sampling_of(given),
            strings("stop", given.get("stop", [])),
            as_json(given["json_schema"]) if "json_schema" in given else "",
        )
        try:
            self._jobs.add(weakref.ref(job, self._jobs.discard))
            self._handles.check()  # another thread may have closed the model before this job was listed
            return Reply(job, len(prompt))
        except BaseException:
            job.close()  # or the traceback would keep it running
            raise
