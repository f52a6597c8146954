from typing import Literal, get_args

# In the order of quern_status, from 1.
ErrorCode = Literal[
    "invalid_argument",
    "not_found",
    "bad_file",
    "unsupported",
    "out_of_memory",
    "context_full",
    "io",
    "network",
    "device",
    "cancelled",
    "internal",
]


class QuernError(Exception):
    """A failure, whose message names the thing, the cause and the way out. `code` tells its kind."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class QuernWarning(UserWarning):
    """Something that did not stop a call, such as a model that does not fit its GPU."""


def error_for(status: int, message: str) -> QuernError:
    return QuernError(get_args(ErrorCode)[status - 1], message)
