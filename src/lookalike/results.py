"""Lists of results that convert to a table and display as thumbnails in a notebook."""

import importlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from lookalike.errors import LookalikeError
from lookalike.text import escape_unprintable

if TYPE_CHECKING:
    import pandas

    from lookalike.sheets import Section

MAX_NOTEBOOK_TILES = 48  # thumbnails in a notebook's cell, which the notebook's file stores


class ResultList[T](list[T]):
    """A list whose subclasses define its table and its contact sheet. Importing it loads no NumPy."""

    columns: ClassVar[Sequence[str]]  # those of an empty table; rows may add others

    def iter_rows(self) -> Iterable[Mapping[str, Any]]:
        """Yield the rows of the table."""
        raise NotImplementedError

    def iter_sections(self) -> Iterable[Section]:
        """Yield the sections of the contact sheet, the most important first."""
        raise NotImplementedError

    def to_pandas(self) -> pandas.DataFrame:
        """Return a data frame in which paths are strings. It needs the extra `tables`."""
        rows = list(map(convert_row, self.iter_rows()))
        columns = dict.fromkeys([*self.columns, *(name for row in rows for name in row)])
        return import_table_library("pandas").DataFrame(rows, columns=list(columns))

    def _repr_html_(self) -> str:
        from lookalike.sheets import Section, render_fragment

        sections, budget = [], MAX_NOTEBOOK_TILES
        for section in self.iter_sections():
            sections.append(Section(section.heading, section.tiles[:budget], section.note))
            if (budget := budget - len(section.tiles)) <= 0:
                sections.append(Section("", [], f"At most {MAX_NOTEBOOK_TILES} are shown; see to_pandas()."))
                break
        return render_fragment(sections)


def import_table_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise LookalikeError(f"{name} is not installed; install lookalike with the extra `tables`") from None


def convert_row(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _convert_cell(value) for name, value in row.items()}


def _convert_cell(value: Any) -> Any:
    """Convert a path to a string. Arrow holds only valid UTF-8, so other names get backslash escapes."""
    if not isinstance(value, str | os.PathLike):
        return value
    try:
        return os.fspath(value).encode().decode()
    except UnicodeEncodeError:
        return escape_unprintable(value)
