"""Find directories that are equal to, contained in or overlapping another, by the bytes of their files."""

from lookalike.duplicates.directories.finder import RepeatedDirectories, find_repeated_directories
from lookalike.duplicates.directories.relations import DirectoryRelation

__all__ = ["DirectoryRelation", "RepeatedDirectories", "find_repeated_directories"]
