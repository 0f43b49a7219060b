"""Clusters that keep their identity and their members while the collection changes.

Clustering anew after each change would regroup every image. So removed images only leave their clusters and
new ones join the nearest, until the collection has grown by `MAX_GROWTH`.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from lookalike.errors import NotFound

if TYPE_CHECKING:
    import numpy as np

MAX_GROWTH = 1.25  # the ratio of sizes beyond which the new images deserve clusters of their own
KEY_CONTENT_COUNT = 7  # the most typical contents, which identify a look after another clustering


class Look(NamedTuple):
    id: int
    key: str
    contents: np.ndarray  # the most typical first


class Looks:
    """The caller serializes the calls of `update_looks`."""

    def __init__(self) -> None:
        self._looks: list[Look] = []
        self._method_spec = ""
        self._clustered_count = 0  # the number of contents at the last clustering

    def update_looks(
        self,
        method_spec: str,
        cluster: Callable[[], list[np.ndarray]],
        update_clusters: Callable[[list[np.ndarray]], list[np.ndarray] | None],
    ) -> list[Look]:
        """Return the looks that have any content, the largest first."""
        can_update = self._looks and method_spec == self._method_spec
        clusters = update_clusters([look.contents for look in self._looks]) if can_update else None
        if clusters and sum(map(len, clusters)) <= MAX_GROWTH * self._clustered_count:
            self._looks = [look._replace(contents=c) for look, c in zip(self._looks, clusters, strict=True)]
        else:
            clusters = cluster()
            self._looks = [Look(id, _format_key(c), c) for id, c in enumerate(clusters, 1)]
            self._method_spec, self._clustered_count = method_spec, sum(map(len, clusters))
        return sorted((look for look in self._looks if len(look.contents)), key=lambda x: -len(x.contents))


def _format_key(contents: np.ndarray) -> str:
    return "c" + "-".join(map(str, contents[:KEY_CONTENT_COUNT]))


def find_look(looks: list[Look], reference: str) -> Look:
    """Find a look by its id or key. An earlier key gives the look that has most of the key's contents."""
    import numpy as np

    if found := next((look for look in looks if reference in (str(look.id), look.key)), None):
        return found
    if re.fullmatch(r"c[0-9]{1,18}(-[0-9]{1,18}){0,99}", reference):
        contents = [*map(int, reference[1:].split("-"))]
        votes = [np.isin(contents, look.contents).tolist() for look in looks]
        if any(map(any, votes)):  # The more typical contents break a tie.
            return looks[max(range(len(looks)), key=lambda i: (sum(votes[i]), votes[i]))]
    raise NotFound(f"there is no look {reference[:100]}")
