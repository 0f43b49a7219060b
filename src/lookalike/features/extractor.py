"""The contract of a feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from lookalike.images.picture import Picture
from lookalike.progress import Progress


@dataclass(frozen=True)
class Extractor(ABC):
    """Computes and serializes the descriptor of one item. The fields of a subclass are its parameters.

    A descriptor is an array of any dtype and shape. Its length may vary between items.
    """

    name: ClassVar[str]
    about: ClassVar[str] = ""  # one sentence for users
    version: ClassVar[int] = 1  # increment it when descriptors change; indexes then recompute them
    comparison_parameters: ClassVar[tuple[str, ...]] = ()  # those that affect no stored data
    milliseconds_per_image: ClassVar[float] = 1  # an estimate, which determines the batch size
    needs_model: ClassVar[bool] = False  # whether `prepare` downloads a model on first use
    model_megabytes: ClassVar[int] = 0  # the size of the model in each worker process

    @property
    def spec(self) -> str:
        """The name with the parameters that differ from their defaults, such as `mrn:channels=h`."""
        return self._format_spec(f.name for f in fields(self) if getattr(self, f.name) != f.default)

    @property
    def full_spec(self) -> str:
        """The name with all parameters."""
        return self._format_spec(f.name for f in fields(self))

    @property
    def stored_spec(self) -> str:
        """The name with all parameters that affect descriptors: the key under which they are stored."""
        return self._format_spec(f.name for f in fields(self) if f.name not in self.comparison_parameters)

    @property
    def extractor_version(self) -> str:
        """Identifies all else that affects descriptors: `version`, and the weights of a learned model."""
        return str(self.version)

    def _format_spec(self, names: Iterable[str]) -> str:
        values = ((name, getattr(self, name)) for name in names)
        text = ",".join(f"{k}={'/'.join(map(str, v)) if isinstance(v, tuple) else v}" for k, v in values)
        return f"{self.name}:{text}" if text else self.name

    def prepare(self, progress: Progress | None = None) -> None:  # noqa: B027
        """Fetch what `describe` needs, such as model weights. It is called before any worker starts."""

    @abstractmethod
    def describe(self, picture: Picture) -> np.ndarray:
        """Compute the descriptor from `picture` alone. `unpack(pack(descriptor))` must equal it."""

    def describe_query(self, picture: Picture) -> np.ndarray:
        """Compute the descriptor of a search's example. It is not stored, so it may hold more detail."""
        return self.describe(picture)

    def needs_query_descriptor(self, stored: np.ndarray) -> bool:
        """Whether a search decodes an example with this `stored` descriptor again, unless it is offline."""
        return type(self).describe_query is not Extractor.describe_query

    def pack(self, descriptor: np.ndarray) -> bytes:
        """Serialize a descriptor for the store."""
        return descriptor.astype("<f4").tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        """Deserialize the result of `pack`."""
        return np.frombuffer(stored, "<f4")
