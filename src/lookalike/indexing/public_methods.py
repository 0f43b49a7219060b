"""Argument checks and error translation for the classes that the library exposes."""

import functools
import io
from collections.abc import Callable, Iterator, Set
from types import FunctionType, GeneratorType
from typing import Any

from lookalike.indexing.arguments import check_argument
from lookalike.store.catalogue import Catalogue


def wrap_public_methods[C: type](cls: C) -> C:
    """Make each public method check its arguments, and raise `LookalikeError` if `self.catalogue` fails."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(cls, name, _wrap_method(member))
    return cls


def _wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
    names = method.__code__.co_varnames[1 : method.__code__.co_argcount]

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        checked = [*map(check_argument, names, arguments, strict=False), *arguments[len(names) :]]
        options = {name: check_argument(name, value) for name, value in options.items()}
        with self.catalogue.translate_errors():
            result = method(self, *checked, **options)
        return _wrap_generator(result, self.catalogue) if isinstance(result, GeneratorType) else result

    return wrapper


def _wrap_generator[T](generator: Iterator[T], catalogue: Catalogue) -> Iterator[T]:
    with catalogue.translate_errors():
        yield from generator


def to_list(value: Any) -> list[Any]:
    """Convert None, one item or several items to a list. An array or an open file is one item."""
    is_several = isinstance(value, list | tuple | Set | Iterator) and not isinstance(value, io.IOBase)
    return list(value) if is_several else [] if value is None else [value]
