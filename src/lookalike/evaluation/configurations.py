"""Parsing the methods to compare into configurations, one for each row of the results."""

import dataclasses
import importlib.util
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.custom import CustomMethod, Vectors, to_custom_method
from lookalike.methods import get_method
from lookalike.methods.base import Method

DEFAULT_METHODS = ("histogram", "cac", "msf", "mcn", "mrn", "markov")
_FILE_SPEC = re.compile(r"(?P<path>.+\.(?P<kind>py|npz|npy))(:(?P<name>\w*))?", re.DOTALL)


@dataclass(frozen=True)
class Configuration:
    """One method or a fusion of several, with or without re-ranking."""

    name: str
    methods: tuple[Method, ...]
    rerank: bool

    @property
    def parameters(self) -> str:
        text = "+".join(method.full_spec for method in self.methods)
        if any(method.reranks for method in self.methods):
            text += ", re-ranked" if self.rerank else ", not re-ranked"
        return text


def is_user_defined(method: Method) -> bool:
    """Whether `method` runs a user's code, which must stay in the calling process and thread."""
    return isinstance(method, CustomMethod) or not type(method).__module__.startswith("lookalike.")


def parse_configurations(specs: Iterable[Any]) -> list[Configuration]:
    """Return a uniquely named configuration for each spec, and a second one if it can re-rank."""
    configurations = []
    name_counts: Counter[str] = Counter()
    for methods in dict.fromkeys(map(_parse_methods, specs)):
        name = "+".join(method.spec for method in methods)
        name_counts[name] += 1
        name += f" ({name_counts[name]})" if name_counts[name] > 1 else ""
        configurations.append(Configuration(name, methods, rerank=False))
        if any(method.reranks for method in methods):
            configurations.append(Configuration(f"{name}, re-ranked", methods, rerank=True))
    if not configurations:
        raise UsageError("methods must not be empty")
    return configurations


def _parse_methods(value: Any) -> tuple[Method, ...]:
    if isinstance(value, Method):
        return (value,)
    if not isinstance(value, str | os.PathLike):
        return (to_custom_method(value),)
    text = os.fspath(value)
    if file := _FILE_SPEC.fullmatch(text):
        if file["kind"] == "py":
            return (_load_from_script(Path(file["path"]).expanduser(), file["name"]),)
        return (CustomMethod(Vectors.from_file(file["path"], file["name"] or "euclidean")),)
    return tuple(map(get_method, text.split("+")))


def _load_from_script(path: Path, name: str | None) -> Method:
    """Import `name` from the file `path`. A bare function uses the file's `distance`, if it defines one."""
    if not name:
        raise UsageError(f"specify the name of a descriptor in {path}, as in {path}:describe")
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if (directory := os.fspath(path.resolve().parent)) not in sys.path:
        sys.path.append(directory)  # for its sibling modules
    spec = importlib.util.spec_from_file_location(f"_evaluated_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    namespace = vars(module)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise LookalikeError(f"{path} could not be run: {error!r}") from error
    if name not in namespace:
        raise UsageError(f"{path} defines nothing named {name}")
    value = namespace[name]
    if isinstance(value, type) and issubclass(value, Method):
        value = value()
    if isinstance(value, Method):
        return value
    source = to_custom_method(value).source
    distance = namespace.get("distance")
    if callable(value) and not hasattr(value, "distance") and (callable(distance) or type(distance) is str):
        source = dataclasses.replace(source, distance=distance)
    return CustomMethod(source if source.name else dataclasses.replace(source, name=name))
