"""Checks that name the argument at fault, which the extension's own conversions would not."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping

from ._errors import QuernError

LARGEST_INT32 = 2**31 - 1
LARGEST_INT64 = 2**63 - 1
LARGEST_FLOAT32 = 3.4e38


def wrong_type(name: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def whole(name: str, value: object, least: int, most: int = LARGEST_INT32) -> int:
    if not isinstance(value, numbers.Integral):
        raise wrong_type(name, value, "an int")
    if not least <= int(value) <= most:
        raise QuernError("invalid_argument", f"{name} is {value}: give a whole number from {least} to {most}")
    return int(value)


def count(name: str, value: object, most: int = LARGEST_INT32) -> int:
    """None becomes 0, which asks the library for its default."""
    return 0 if value is None else whole(name, value, 1, most)


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, value, "a number")
    if not math.fabs(value) <= LARGEST_FLOAT32:
        raise QuernError("invalid_argument", f"{name} is {value}: give a finite number")
    return float(value)


def string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, "a str")
    return value


def optional_string(name: str, value: object) -> str:
    return "" if value is None else string(name, value)


def strings(name: str, value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable):
        raise wrong_type(name, value, "a str or several")
    return [string(f"each of {name}", item) for item in value]


def token_ids(name: str, value: object) -> list[int]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | bytearray):
        raise wrong_type(name, value, "token ids")
    return [whole(f"a token of {name}", token, 0) for token in value]


def as_json(value: object) -> str:
    def as_dict(other: object) -> object:
        if not isinstance(other, Mapping):
            raise TypeError(f"a {type(other).__name__} cannot be written as JSON")
        return dict(other)

    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=as_dict)


def refuse_unknown(options: Mapping[str, object], known: Iterable[str]) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"there is no option {min(unknown)}: the options are {', '.join(known)}")
