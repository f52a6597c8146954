import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Unpack

from . import _native
from ._arguments import strings
from ._errors import QuernError
from ._model import LoadOptions, Model, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# In the order of quern_pooling.
POOLINGS = [None, "mean", "cls", "last"]


class EmbeddingModel(Model):
    """An encoder such as BERT, or a language model, that gives a text's vector. Threads take turns with it.

    `name` is as for a TextModel. `context_tokens` is the longest text. `pooling` and `normalize` are by
    default as the model's files say.
    """

    _handles: _native.Embedding

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        context_tokens: int | None = None,
        pooling: Literal["mean", "cls", "last"] | None = None,
        normalize: bool | None = None,
        **options: Unpack[LoadOptions],
    ) -> None:
        if pooling not in POOLINGS:
            raise QuernError("invalid_argument", f"pooling is {pooling!r}: give 'mean', 'cls' or 'last'")
        request = Request(name, options, context_tokens=context_tokens)
        normalize = None if normalize is None else bool(normalize)
        super().__init__(
            name, _native.Embedding(request, POOLINGS.index(pooling), normalize, request.listener)
        )
        self._turn = threading.Lock()
        self.dimensions: int = self._facts["dimensions"]
        self.context_tokens: int = self._facts["context_tokens"]

    def embed(self, texts: str | Iterable[str], *, truncate: bool = False) -> "NDArray[np.float32]":
        """[texts, dimensions], or [dimensions] for a lone str. Too long a text fails, unless `truncate`."""
        listed = strings("texts", texts)
        self._handles.check()  # after a fork, nobody may be left to give up the turn
        with self._turn:
            vectors = self._handles.embed(listed, bool(truncate), self._listener())
        return vectors.reshape(-1) if isinstance(texts, str) else vectors
