"""Methods that run a published model: `semantic` searches by example, and `text` also by a caption.

This package imports without the extra `learned`, so that it can report what is missing.
"""

from lookalike.methods.learned.methods import Semantic, Text
from lookalike.methods.learned.weights import (
    INSTALL_COMMAND,
    ModelStatus,
    download,
    is_extra_installed,
    status,
)

__all__ = ["INSTALL_COMMAND", "ModelStatus", "Semantic", "Text", "download", "is_extra_installed", "status"]
