"""The errors that users see. Each message is one line that names the cause."""


class LookalikeError(Exception):
    """An operation failed. The command prints the message and exits with 1."""


class UsageError(LookalikeError, ValueError):
    """An argument is invalid. The command prints the message and exits with 2."""


class UnreadableImage(LookalikeError):
    """A file cannot be read or decoded as an image.

    `reason` is a short phrase by which skipped files are counted, such as "not an image".
    `is_permanent` means that the file's content is the cause, so it is not retried until it changes.
    """

    def __init__(self, name: str, reason: str, detail: str = "", is_permanent: bool = True) -> None:
        super().__init__(name, reason, detail, is_permanent)
        self.name, self.reason, self.detail, self.is_permanent = name, reason, detail, is_permanent

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}" + (f" ({self.detail})" if self.detail else "")


class IndexBusy(LookalikeError):
    """Another writer holds the index's lock, and the caller passed `wait=False`."""


class NotFound(LookalikeError):
    """No image, directory, group or run has the requested id or path."""


class FileUnavailable(LookalikeError):
    """An indexed file has changed, is missing or is offline."""
