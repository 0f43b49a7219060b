"""The method `pattern`: a surface's pattern apart from its color, at any scale, without the background.

OpenCV is imported on first use, because every search of an index that holds this method loads its class.
"""

from lookalike.methods.pattern.colors import describe_color
from lookalike.methods.pattern.method import Pattern

__all__ = ["Pattern", "describe_color"]
