"""Options and argument types that several commands share."""

import functools
import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from lookalike.errors import UsageError
from lookalike.index import Index
from lookalike.methods import METHODS

SHELL_EXPANDS_WILDCARDS = os.name != "nt"

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class UserPath(click.Path):
    """A path in which `~` is the home directory, unless a file of that literal name exists.

    An empty name, as from an unset shell variable, is refused: `Path` takes it for the working directory.
    """

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the name is empty", param, ctx)
        if os.fspath(value).startswith("~"):
            is_literal = os.path.lexists(Path(value).parts[0])
            value = os.path.abspath(value) if is_literal else os.path.expanduser(value)
        return super().convert(value, param, ctx)


class PathArgument(click.Argument):
    """Any number of paths. On Windows, whose shells leave that to the program, wildcards are expanded."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        if value and not SHELL_EXPANDS_WILDCARDS:
            value = [path for pattern in value for path in expand_wildcards(pattern)]
        return super().type_cast_value(ctx, value)


def expand_wildcards(pattern: str) -> list[str]:
    """Return the paths that match `*` and `?` in `pattern`, or `pattern` itself if it exists or none does.

    Brackets are literal, as in cmd.exe: `Trip [2020]` never means `Trip 2`, even while its drive is offline.
    """
    if os.path.lexists(pattern) or {"*", "?"}.isdisjoint(pattern):
        return [pattern]
    return sorted(glob.glob(os.path.expanduser(pattern).replace("[", "[[]"), recursive=True)) or [pattern]


# It need not exist: the library distinguishes a mistyped path from an offline drive.
DIRECTORY = UserPath(file_okay=False, readable=False, path_type=Path)


def directories_argument(required: bool = False, path_type: UserPath = DIRECTORY) -> Decorator:
    metavar = "DIRECTORY..." if required else "[DIRECTORY]..."
    return click.argument(
        "directories", cls=PathArgument, nargs=-1, required=required, type=path_type, metavar=metavar
    )


def with_index(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--index`, and pass the opened index as `index`. With `jobs_option`, it takes `--jobs` too."""

    @click.option(
        "--index",
        "index_path",
        type=DIRECTORY,
        metavar="DIRECTORY",
        help="Use this index. [env: LOOKALIKE_INDEX]",
    )
    @functools.wraps(command)
    def wrapper(index_path: Path | None, jobs: int | None = None, **options: Any) -> None:
        with Index(index_path, jobs) as index:
            command(index=index, **options)

    return wrapper


def with_output(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--json`, `--csv` and `-0`, and pass `output_format`: "json", "csv", "null" or "text"."""

    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
    @click.option(
        "-0", "--null", "as_null", is_flag=True, help="Print only paths, each ended by NUL, for xargs -0."
    )
    @functools.wraps(command)
    def wrapper(as_json: bool, as_csv: bool, as_null: bool, **options: Any) -> None:
        if as_json + as_csv + as_null > 1:
            raise UsageError("give only one of --json, --csv and -0")
        output_format = "json" if as_json else "csv" if as_csv else "null" if as_null else "text"
        command(output_format=output_format, **options)

    return wrapper


jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1, 1024), metavar="N", help="Cores to use. [default: all]"
)
media_option = click.option(
    "--media", type=click.Choice(["images", "videos"]), help="Only still images, or only videos."
)
no_update_option = click.option("--no-update", is_flag=True, help="Do not update the index first.")
keep_option = click.option(
    "--keep",
    default="best",
    show_default=True,
    metavar="RULE",
    help="Which copy to keep: best, oldest, newest, largest, a format such as heic, or a directory.",
)


def _check_sheet_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Refuse an invalid output path before the work, not after it."""
    if path and not ctx.resilient_parsing:
        from lookalike.sheets import check_output_file

        check_output_file(path)
    return path


html_option = click.option(
    "--html",
    type=UserPath(dir_okay=False, writable=True, path_type=Path),
    callback=_check_sheet_path,
    metavar="FILE",
    help="Also write a contact sheet.",
)


def method_option(name: str = "method", **settings: Any) -> Decorator:
    def complete_name(ctx: click.Context, param: click.Parameter, prefix: str) -> list[str]:
        return [method for method in METHODS if method.startswith(prefix)]

    settings.setdefault("help", f"One of {', '.join(METHODS)}, with parameters as in mrn:channels=h.")
    return click.option("--method", name, metavar="M", shell_complete=complete_name, **settings)


def path_list_option(flag: str, purpose: str) -> Decorator:
    """Declare an option that names a file of paths. Its value is the list of those paths, or None."""
    return click.option(
        flag,
        type=UserPath(dir_okay=False, allow_dash=True, exists=True),
        metavar="FILE",
        callback=lambda ctx, param, path: path and not ctx.resilient_parsing and _read_path_list(path),
        help=f"{purpose}, one per line or NUL-terminated. - is standard input.",
    )


def _read_path_list(path: str) -> list[str]:
    with click.open_file(path, "rb") as file:
        data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError(f"{'standard input' if path == '-' else path} is in UTF-16; save it as UTF-8")
    if b"\0" in data:
        return [os.fsdecode(name) for name in data.split(b"\0") if name]
    lines = filter(str.strip, re.split("[\r\n]", data.decode("utf-8-sig", "surrogateescape")))
    return [line if os.path.lexists(line) else _parse_pasted_path(line) for line in lines]


def _parse_pasted_path(line: str) -> str:
    """Strip spaces and the quotes of Windows's "Copy as path", and decode a file URI."""
    line = line.strip().strip('"')
    with suppress(ValueError):
        return os.fspath(Path.from_uri(line))
    return line
