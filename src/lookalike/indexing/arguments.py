"""Type checks for the arguments of `Index`, by parameter name. Each failure is a `UsageError`."""

import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any

from lookalike.errors import UsageError


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in os.fsdecode(value)


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral)


def _is_size(value: object) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2 and all(map(_is_integer, value))
    return is_pair or _is_integer(value)


def _is_method(value: object) -> bool:
    return isinstance(value, str) or (not isinstance(value, type) and hasattr(value, "stored_spec"))


type _Rule = tuple[Callable[[Any], bool], str]
_PATH: _Rule = _is_path, "a path"
_METHOD: _Rule = _is_method, "a method's name or a Method"

_LIST_RULES: dict[str, _Rule] = {  # These parameters take one item or an iterable of items.
    **dict.fromkeys(["folders", "against", "protect", "picks", "sources", "files", "paths"], _PATH),
    "exclude": (_is_path, "a glob"),
    "methods": _METHOD,
}
_SCALAR_RULES: dict[str, _Rule] = {
    **dict.fromkeys(
        ["n", "offset", "count", "jobs", "run", "max_per_directory"], (_is_integer, "an integer")
    ),
    **dict.fromkeys(["min_size", "max_size"], (_is_size, "a number of pixels, or two")),
    **dict.fromkeys(["min_similarity", "significance"], (lambda v: isinstance(v, numbers.Real), "a number")),
    **dict.fromkeys(
        ["queries", "choices", "hits", "contents"], (lambda v: isinstance(v, Iterable), "a list")
    ),
    "path": _PATH,
    "library": _PATH,
    "pattern": (lambda value: isinstance(value, str), "a string"),
    "import_plan": (lambda value: hasattr(value, "copies"), "an ImportPlan"),
    "method": _METHOD,
    "file": (lambda value: _is_path(value) or _is_integer(value), "a path or an id"),
    "keep": (_is_path, "a rule's name or a path"),
    "text": (lambda value: isinstance(value, str), "a string"),
    "media": (lambda value: value in ("images", "videos"), '"images" or "videos"'),
    "progress": (callable, "a function"),
    "executor": (lambda value: hasattr(value, "submit"), "an Executor or a Dask client"),
    "plan": (lambda value: hasattr(value, "removals"), "a Plan"),
}
_NOT_NULLABLE = {
    "n",
    "offset",
    "keep",
    "file",
    "plan",
    "import_plan",
    "sources",
    "library",
    "paths",
    "queries",
    "choices",
    "hits",
    "contents",
}


def check_argument(name: str, value: Any) -> Any:
    """Return `value`, as a list if parameter `name` takes several items and `value` is not None."""
    if value is None and name not in _NOT_NULLABLE:
        return None
    if name in _LIST_RULES:
        is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike)
        items = list(value) if is_several else [value]
        for item in items:
            _apply_rule(name, item, _LIST_RULES[name], " or a list of them")
        return items
    if name in _SCALAR_RULES:
        _apply_rule(name, value, _SCALAR_RULES[name])
    return int(value) if name in _SCALAR_RULES and _is_integer(value) else value


def _apply_rule(name: str, value: object, rule: _Rule, suffix: str = "") -> None:
    is_valid, description = rule
    if not is_valid(value):
        actual = repr(value[:80]) if isinstance(value, str) else type(value).__name__
        raise UsageError(f"`{name}` must be {description}{suffix}, not {actual}")
