"""The thesis's five descriptors. Sections and equations are those of the thesis; `chain` has the formulas."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lookalike.images.picture import Picture
from lookalike.methods import chain
from lookalike.methods.thesis.counting import get_statistics
from lookalike.methods.thesis.retriever import DistributionMethod

MAX_BIN_COUNT = 1024


@dataclass(frozen=True, kw_only=True)
class Histogram(DistributionMethod):
    """The fraction of pixels at each level (§4.4), or at each combination of several channels' levels."""

    name = "histogram"
    about = "How much there is of each hue."

    levels: tuple[int, ...] = (30,)  # one number for all channels, or one for each

    def __post_init__(self) -> None:
        super().__post_init__()
        is_valid = len(self.levels) in (1, len(self.channels))
        self._require_parameter("levels", is_valid, "one number, or one for each channel")
        rule = f"small enough to give at most {MAX_BIN_COUNT} bins over all channels, such as 16/4/4"
        self._require_parameter("levels", math.prod(self._get_shape()) <= MAX_BIN_COUNT, rule)

    def _get_shape(self) -> tuple[int, ...]:
        return self.levels * (len(self.channels) // len(self.levels))

    def get_block_weights(self) -> Sequence[float]:
        return [1]

    def describe(self, picture: Picture) -> np.ndarray:
        counts = get_statistics(picture, self.size).compute_histogram(self.channels, self._get_shape())
        return (counts / counts.sum()).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class CooccurrenceMethod(DistributionMethod):
    """The parameters of a method that is computed from co-occurrence matrices."""

    distance: int = field(default=1, metadata={"hint": "it is a pixel offset; for a distance, set metric"})
    neighbourhood: int = 8
    exponent: float = 1.0  # of cᵢᵢ in π₀; the thesis prints 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_parameter("neighbourhood", self.neighbourhood in (4, 8), "4 or 8")

    def _list_initials(self, picture: Picture, channels: str, levels: int) -> list[np.ndarray]:
        """Return π₀ of each of `channels`."""
        statistics = get_statistics(picture, self.size)
        offsets = chain.list_offsets(self.distance, self.neighbourhood)
        return [statistics.get_initial((channel, levels, offsets), self.exponent) for channel in channels]


@dataclass(frozen=True, kw_only=True)
class Cac(CooccurrenceMethod):
    """The color auto-correlogram, which in the thesis is π₀ alone (§3.3). One block per channel."""

    name = "cac"
    about = "How often a hue lies beside itself."

    levels: int = 30

    def get_block_weights(self) -> Sequence[float]:
        return [1] * len(self.channels)

    def describe(self, picture: Picture) -> np.ndarray:
        return np.concatenate(self._list_initials(picture, self.channels, self.levels), dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class StationaryMethod(CooccurrenceMethod):
    """[π₀, π] (eq 3.17): first every π₀, then the π of every chain."""

    terms: int = 50  # powers of P that are averaged
    weights: tuple[float, ...] = (1.0, 1.0)  # of each π₀, and of each π

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = "two numbers, for π₀ and π, such as 2/1, and not both 0"
        self._require_parameter("weights", len(self.weights) == 2 and max(self.weights) >= 1e-6, rule)

    @abstractmethod
    def list_chains(self) -> Sequence[Sequence[tuple[str, int]]]:
        """For each chain, the channel and the number of levels of each step, from few levels to many."""

    def _get_initial_channels(self) -> str:
        return self.channels

    def get_block_weights(self) -> Sequence[float]:
        return np.repeat(self.weights, [len(self._get_initial_channels()), len(self.list_chains())]).tolist()

    def compute_transitions(self, picture: Picture) -> list[list[np.ndarray]]:
        """The transition matrix of each step of each chain."""
        statistics = get_statistics(picture, self.size)
        offsets = chain.list_offsets(self.distance, self.neighbourhood)
        return [
            [statistics.get_transition((*step, offsets)) for step in steps] for steps in self.list_chains()
        ]

    def describe(self, picture: Picture) -> np.ndarray:
        products = [chain.multiply_matrices(steps) for steps in self.compute_transitions(picture)]
        blocks = self._list_initials(picture, self._get_initial_channels(), len(products[0]))
        blocks += [chain.compute_stationary(product, self.terms) for product in products]
        return np.concatenate(blocks, dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class Msf(StationaryMethod):
    """The Markov stationary feature (§3.3): one homogeneous chain for each channel."""

    name = "msf"
    about = "A Markov chain of hues."

    levels: int = 30

    def list_chains(self) -> Sequence[Sequence[tuple[str, int]]]:
        return [[(channel, self.levels)] for channel in self.channels]


@dataclass(frozen=True, kw_only=True)
class Mcn(StationaryMethod):
    """The multi-channel feature (§4.3): one chain that takes a step in each channel in turn."""

    name = "mcn"
    about = "Markov chains of hue, saturation and value."

    channels: str = "hsv"
    levels: int = 30
    initial: str = "all"  # the channels that give a π₀; the thesis has one, and does not say which

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.initial != "all":
            self._require_channels("initial", self.channels)

    def _get_initial_channels(self) -> str:
        return self.channels if self.initial == "all" else self.initial

    def list_chains(self) -> Sequence[Sequence[tuple[str, int]]]:
        return [[(channel, self.levels) for channel in self.channels]]


@dataclass(frozen=True, kw_only=True)
class Mrn(StationaryMethod):
    """The multi-resolution feature (§5.2): for each channel, a chain with a step at each number of levels."""

    name = "mrn"
    about = "Markov chains at three resolutions of colour."

    channels: str = "hsv"  # the thesis prints "h"
    levels: tuple[int, ...] = (10, 20, 30)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_parameter("levels", 1 <= len(self.levels) <= 8, "1 to 8 numbers, such as 10/20/30")

    def list_chains(self) -> Sequence[Sequence[tuple[str, int]]]:
        return [[(channel, levels) for levels in sorted(self.levels)] for channel in self.channels]
