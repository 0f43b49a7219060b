"""The table of an audit as a Parquet file, which replaces only a file that lookalike wrote."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lookalike.audit.issues import COLUMNS, SCORE_COLUMNS
from lookalike.errors import UsageError
from lookalike.results import convert_row, import_table_library
from lookalike.sheets import replace_file

_METADATA = {b"generator": b"lookalike audit"}


def check_parquet_file(path: str | os.PathLike[str]) -> None:
    """Raise unless `path` is new, an empty file or the table of an audit, and pyarrow is installed."""
    arrow, parquet = import_table_library("pyarrow"), import_table_library("pyarrow.parquet")
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise UsageError(f"{target}: there is no directory {target.parent}")
    if not os.path.lexists(target) or (target.is_file() and not target.stat().st_size):
        return
    if target.is_file():
        with suppress(arrow.ArrowException), target.open("rb") as file:
            schema = parquet.read_schema(file)
            # A program that edits the table may keep its metadata.
            if schema.metadata == _METADATA and schema.equals(_build_schema(arrow)):
                return
    raise UsageError(f"{target} exists and is not a table from lookalike audit; name another file")


def write_parquet(path: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]]) -> None:
    check_parquet_file(path)
    arrow = import_table_library("pyarrow")
    table = arrow.Table.from_pylist(list(map(convert_row, rows)), _build_schema(arrow))
    import_table_library("pyarrow.parquet").write_table(table, stream := arrow.BufferOutputStream())
    replace_file(Path(path).expanduser(), stream.getvalue().to_pybytes())


def _build_schema(arrow: Any) -> Any:
    """A column has its type even if all its values are null."""
    types = {"issues": arrow.list_(arrow.string()), "exclude": arrow.bool_()}
    types |= dict.fromkeys(["width", "height"], arrow.int32())
    types |= dict.fromkeys(SCORE_COLUMNS, arrow.float64())
    return arrow.schema([(name, types.get(name, arrow.string())) for name in COLUMNS], _METADATA)
