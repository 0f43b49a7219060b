"""The `lookalike` command: one module per subcommand, each a thin layer over the library."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from lookalike.cli.output import print_message
from lookalike.errors import LookalikeError, UnreadableImage, UsageError
from lookalike.text import escape_unprintable
from lookalike.version import __version__

# Each name is a module here that defines `command`. Help and completion need not import any.
COMMANDS = {
    "search": "List the images most like an example.",
    "index": "Add directories to the index, or update them.",
    "dupes": "List the files that are copies of one another.",
    "clean": "Move redundant copies to quarantine, once you confirm.",
    "import": "Copy into a library what it lacks, from a card or an export.",
    "undo": "Undo a run of `clean` or `import`.",
    "purge": "Permanently delete the files that `clean` quarantined.",
    "groups": "Sort a collection into groups of similar images.",
    "audit": "Check a data set for bad images, leaks and wrong labels.",
    "serve": "Search, browse and review in a local web page.",
    "evaluate": "Compare methods on labeled images.",
    "status": "Show what the index contains.",
    "forget": "Remove directories or methods from the index.",
    "completion": "Print a script that sets up shell completion.",
}


class _LazyGroup(click.Group):
    """Imports a subcommand only to run it, and converts its exceptions to a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = import_module(f"{__name__}.{cmd_name}").command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects.
        except click.ClickException as error:
            # The message may quote a file name.
            error.message = escape_unprintable(error.message)  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished work is kept.", err=True)
            ctx.exit(130)
        except (LookalikeError, OSError) as error:
            text = str(error)
            if isinstance(error, OSError) and isinstance(error.filename, str | bytes):
                text = f"{os.fsdecode(error.filename)}: {error.strerror}"
            print_message(f"Error: {text}")
            is_mistyped_path = isinstance(error, UnreadableImage) and error.reason == "not found"
            ctx.exit(2 if is_mistyped_path or isinstance(error, UsageError) else 1)


class _MessageHandler(logging.Handler):
    """Prints the library's log. Unlike `StreamHandler`, it follows a progress bar's `sys.stderr`."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="lookalike")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Find images by example, and their copies, offline.

    \b
    Start with:
      lookalike search cat.jpg --in ~/Pictures
    """
    log, handler = logging.getLogger("lookalike"), _MessageHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    ctx.call_on_close(lambda: log.removeHandler(handler))
    ctx.call_on_close(lambda: log.setLevel(logging.NOTSET))
    warnings.filterwarnings("ignore", module="PIL")  # A corrupt file gets a message of ours.


def main() -> None:
    gc.set_threshold(250_000)  # Imports allocate many objects and free few; collecting them slows start-up.
    atexit.register(gc.freeze)  # A final garbage collection would only delay the exit.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that workers are ended
    cli(prog_name="lookalike", windows_expand_args=False)  # `options.PathArgument` expands wildcards.
