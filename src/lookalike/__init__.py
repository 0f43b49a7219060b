"""Find images by example, and their copies, offline.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lookalike.errors import IndexBusy, LookalikeError, UnreadableImage, UsageError
from lookalike.version import __version__ as __version__

if TYPE_CHECKING:
    from lookalike.evaluation import evaluate as evaluate
    from lookalike.index import Index as Index
    from lookalike.indexing.summary import Summary as Summary
    from lookalike.methods import describe as describe
    from lookalike.methods.base import Match as Match
    from lookalike.search.results import Hit as Hit
    from lookalike.store.entries import Entry as Entry
    from lookalike.store.status import DirectoryStatus as DirectoryStatus
    from lookalike.store.status import SkippedFile as SkippedFile
    from lookalike.store.status import Status as Status

_MODULE_BY_NAME = {
    "DirectoryStatus": "store.status",
    "Entry": "store.entries",
    "Hit": "search.results",
    "Index": "index",
    "Match": "methods.base",
    "SkippedFile": "store.status",
    "Status": "store.status",
    "Summary": "indexing.summary",
    "describe": "methods",
    "evaluate": "evaluation",
}
__all__ = ["IndexBusy", "LookalikeError", "UnreadableImage", "UsageError"]
__all__ += _MODULE_BY_NAME


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'lookalike' has no attribute {name!r}")
    return getattr(import_module(f"lookalike.{_MODULE_BY_NAME[name]}"), name)
