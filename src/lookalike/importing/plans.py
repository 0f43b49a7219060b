"""The data classes of an import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

type Status = Literal["new", "better", "present", "unchecked"]


@dataclass(frozen=True, slots=True)
class ImportFile:
    """A source file, and what the library has of it.

    A `new` or `better` file is copied to `target_path`, which identical source files share. `existing_path`
    is the library's version of a `present` or `better` one. An `unchecked` file is not copied, and may be
    nowhere else. `reason` is None for a plainly new or a byte-identical file.
    """

    path: Path
    status: Status
    existing_path: Path | None = None
    target_path: Path | None = None
    reason: str | None = None
    size: int = 0
    mtime: int = 0  # nanoseconds
    file_set: int = 0  # equal for an image and its companions


@dataclass(frozen=True, slots=True)
class ImportPlan:
    """A record for every file in the sources. A directory that cannot be listed is one `unchecked` file."""

    files: list[ImportFile]
    library: Path
    sources: tuple[Path, ...]

    @property
    def copies(self) -> list[ImportFile]:
        """The first file for each `target_path`."""
        first_files: dict[Path, ImportFile] = {}
        for file in self.files:
            if file.target_path:
                first_files.setdefault(file.target_path, file)
        return [*first_files.values()]

    @property
    def size(self) -> int:
        """The bytes to copy."""
        return sum(file.size for file in self.copies)

    @property
    def is_complete(self) -> bool:
        """Whether the library has every file already, so that the sources can be erased."""
        return all(file.status == "present" for file in self.files)
