"""The registry of methods and extractors. One entry makes a class available to the library and commands."""

import dataclasses
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lookalike.errors import UsageError

if TYPE_CHECKING:
    import numpy as np

    from lookalike.features.extractor import Extractor
    from lookalike.images.picture import Source
    from lookalike.methods.base import Method

DEFAULT_METHOD = "markov"
REGION_METHOD = "keypoints"
"""Joins the default methods of an update and of a search, and verifies hits."""
METHODS = {
    "markov": "markov:Markov",
    "keypoints": "keypoints:Keypoints",
    "histogram": "thesis:Histogram",
    "cac": "thesis:Cac",
    "msf": "thesis:Msf",
    "mcn": "thesis:Mcn",
    "mrn": "thesis:Mrn",
    "frar": "frar:Frar",
    "pattern": "pattern:Pattern",
    "semantic": "learned:Semantic",
    "text": "learned:Text",
}
"""The methods, as `module:Class`, with the module relative to this package."""
EXTRACTORS = {
    "fingerprint": "lookalike.features.fingerprint:Fingerprint",
    "quality": "lookalike.features.image_quality:ImageQuality",
}
"""The extractors that have no retriever, as `module:Class`, with the module's full name."""


def load_class(name: str) -> Any:
    """Import the method or extractor class that is registered as `name`."""
    if (key := name.lower()) not in METHODS | EXTRACTORS:
        raise UsageError(f"unknown method {name!r}; the methods are {', '.join(METHODS)}")
    module, _, attribute = (EXTRACTORS.get(key) or f"{__name__}.{METHODS[key]}").partition(":")
    return getattr(import_module(module), attribute)


def has_retriever(spec: str) -> bool:
    """Whether `spec` names a method, not a bare extractor. This imports no class."""
    return spec.partition(":")[0] not in EXTRACTORS


def is_users_choice(spec: str) -> bool:
    """Whether an index holds method `spec` only if the user named it. Others are computed when needed."""
    if (name := spec.partition(":")[0]) not in METHODS:
        return has_retriever(spec)
    return name != REGION_METHOD and not load_class(name).supports_color


def list_methods() -> list[Method]:
    """Instantiate every registered method with its default parameters."""
    return [get_method(name) for name in METHODS]


def get_method(spec: str | Method) -> Method:
    """Like `get_extractor`, but raise `UsageError` for an extractor that has no retriever."""
    from lookalike.methods.base import Method

    if not isinstance(method := get_extractor(spec), Method):
        raise UsageError(f"method {method.name} has no retriever, and is not for searching")
    return method


def get_extractor(spec: str | Extractor) -> Extractor:
    """Instantiate the method or extractor that a spec such as `mrn:channels=h,levels=10/20` names."""
    if not isinstance(spec, str):
        return spec
    name, _, settings = (part.strip() for part in spec.partition(":"))
    method_class = load_class(name)
    fields = {field.name: field for field in dataclasses.fields(method_class)}
    values = {}
    for setting in filter(None, settings.split(",")):
        key, _, text = (part.strip() for part in setting.partition("="))
        if key not in fields:
            hint = f"its parameters are {', '.join(fields)}" if fields else "it has none"
            raise UsageError(f"method {name} has no parameter {key!r}; {hint}")
        try:
            values[key] = _parse_value(text, fields[key].default)
        except ValueError, KeyError:
            hint = fields[key].metadata.get("hint", f"its default is {fields[key].default}")
            raise UsageError(f"invalid value {text!r} for {key} of method {name}; {hint}") from None
    return method_class(**values)


def _parse_value(text: str, default: Any) -> Any:
    """Convert `text` to the type of `default`. The elements of a tuple are separated by slashes."""
    if isinstance(default, tuple):
        return tuple(_parse_value(part, default[0]) for part in text.split("/"))
    if isinstance(default, bool):
        return {"true": True, "false": False}[text.lower()]
    return type(default)(text)


def describe(image: Source, method: str | Extractor = DEFAULT_METHOD) -> np.ndarray:
    """Compute the descriptor of `image`: a path, bytes, a PIL image or an array. It needs no index."""
    from lookalike.images.picture import Picture

    extractor, picture = get_extractor(method), Picture(image)
    extractor.prepare()
    return extractor.describe(picture)
