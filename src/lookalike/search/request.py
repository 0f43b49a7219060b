"""The options of a search, and the selection of its methods."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.errors import UsageError
from lookalike.images.find import PathLike
from lookalike.images.picture import Region, Source
from lookalike.images.video_frames import open_picture
from lookalike.methods import (
    DEFAULT_METHOD,
    METHODS,
    REGION_METHOD,
    get_method,
    has_retriever,
    is_users_choice,
    load_class,
)
from lookalike.methods.base import Method, Query
from lookalike.store.catalogue import Connection
from lookalike.store.descriptors import find_method, read_method_records
from lookalike.store.directories import Directories
from lookalike.store.entries import find_entry_by_path
from lookalike.store.filters import CaptureTime, Filters, Size
from lookalike.store.media import Media


@dataclass(frozen=True)
class SearchRequest:
    """The options of `Index.search`, which documents them."""

    n: int = 20
    method: str | Method | None = None
    text: str | None = None
    folders: Directories = ()
    after: CaptureTime = None
    before: CaptureTime = None
    min_size: Size = None
    max_size: Size = None
    min_similarity: float | None = None
    significance: float | None = None
    rerank: bool = True
    offset: int = 0
    media: Media = None
    verified: bool = False
    max_per_directory: int | None = None
    ignore_color: bool = False
    match_color: Source | tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        if self.n < 0 or self.offset < 0:
            raise UsageError(f"n={self.n} and offset={self.offset} cannot be negative")
        if self.min_similarity is not None and not 0 <= self.min_similarity <= 1:
            raise UsageError(f"min_similarity must be between 0 and 1, not {self.min_similarity}")
        if self.significance is not None and not 0 < self.significance < 1:
            raise UsageError(f"significance must be between 0 and 1, not {self.significance}")
        if self.max_per_directory is not None and self.max_per_directory < 1:
            raise UsageError(f"max_per_directory must be at least 1, not {self.max_per_directory}")
        if self.ignore_color and self.match_color is not None:
            raise UsageError("give either ignore_color or match_color, not both")
        if self.separates_color and self.text is not None:
            raise UsageError("ignore_color and match_color apply to a search by image, not by words")

    @property
    def separates_color(self) -> bool:
        return self.ignore_color or self.match_color is not None

    @functools.cached_property
    def _color_signature(self) -> np.ndarray | None:
        if self.match_color is None:
            return None
        from lookalike.methods.pattern import describe_color

        return describe_color(self.match_color)

    def build_query(
        self, like: Sequence[np.ndarray], unlike: Sequence[np.ndarray] = (), is_auxiliary: bool = False
    ) -> Query:
        """An auxiliary method only verifies regions, and leaves words and colors to the first method."""
        if self.verified and not like:
            raise UsageError("a verified hit shares a region with an example; give an image")
        if is_auxiliary:
            return Query(like, unlike, significance=self.significance)
        return Query(
            like, unlike, self.text, self.significance, self.rerank, self.ignore_color, self._color_signature
        )

    def parse_filters(self, db: Connection) -> Filters:
        return Filters.from_arguments(
            db, self.folders, self.after, self.before, self.min_size, self.max_size, self.media
        )

    def select_methods(self, db: Connection, for_update: bool = False) -> list[Method]:
        """Select the methods in `method`, separated by `+`, or else the default ones that the index holds.

        `for_update` adds the default ones that an update would compute. Those that find regions come last.
        """
        records = [row for row in read_method_records(db).values() if row.descriptor_count]
        specs = {row.name: row.spec for row in records}  # the last added of each name
        is_default = self.method is None and self.text is None and not self.separates_color
        selected: Sequence[str | Method]
        if self.method is not None:
            selected = self.method.split("+") if isinstance(self.method, str) else [self.method]
        elif not is_default:
            capability = "supports_color" if self.separates_color else "supports_text"
            name = next(name for name in METHODS if getattr(load_class(name), capability))
            selected = [specs.get(name, name)]
        else:
            selected = _select_default_specs(specs, [row.spec for row in records], for_update)
        methods = [get_method(spec) for spec in selected]
        is_default = is_default and self.significance is None
        is_required = (self.verified and not any(m.finds_regions for m in methods)) or not methods
        if is_required or (is_default and for_update):
            methods.append(get_method(specs.get(REGION_METHOD, REGION_METHOD)))
        elif (
            is_default
            and REGION_METHOD in specs
            and find_method(db, method := get_method(specs[REGION_METHOD]))
        ):
            methods.append(method)
        return sorted(methods, key=lambda method: method.finds_regions)

    def add_surface_views(self, methods: list[Method]) -> list[Method]:
        """Extend `markov` to fabrics and products, if it alone ranks a default search by similarity."""
        names = [method.name for method in methods if not method.finds_regions]
        if self.method is not None or not self.rerank or names != [DEFAULT_METHOD]:
            return methods
        from lookalike.search.surface_search import SurfaceMarkov

        return [SurfaceMarkov(), *methods[1:]]

    def validate_arguments(
        self, db: Connection, examples: Sequence[PathLike | bytes], region: Region | None
    ) -> None:
        """Raise for invalid filters, unsupported options, and examples with unreadable headers."""
        self.parse_filters(db)
        for i, method in enumerate(self.select_methods(db, for_update=True)):
            method.validate_query(
                self.build_query([np.empty(0)], is_auxiliary=i > 0 and method.finds_regions)
            )
        for i, example in enumerate(examples):
            entry = None if isinstance(example, bytes) else find_entry_by_path(db, example)
            if entry is None or os.path.exists(entry.path):  # An offline file uses its stored descriptors.
                open_picture(example, region=None if i else region)


def _select_default_specs(specs: Mapping[str, str], stored: Sequence[str], for_update: bool) -> list[str]:
    """Select the default methods by similarity: those in `specs`, or else the only one that is `stored`."""
    names = (name for name in METHODS if name in specs and name != REGION_METHOD)
    if defaults := [specs[name] for name in names if load_class(name).is_default]:
        return defaults
    if len(chosen := list(filter(is_users_choice, stored))) == 1:
        return chosen
    if chosen or for_update or not any(map(has_retriever, stored)):
        return [DEFAULT_METHOD]
    return [spec for name, spec in specs.items() if has_retriever(spec) and name != REGION_METHOD]
