"""The last stage of a search: from ranked items to files, each at its best item."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lookalike.ranking.order import Ranking
from lookalike.search.examples import ExampleFiles
from lookalike.store.catalogue import Connection
from lookalike.store.entries import Entry, find_entries_by_content, read_contents_outside
from lookalike.store.filters import Filters
from lookalike.store.items import read_content_ids, read_items

MAX_UNCACHED_FILES = 100  # the entries of a content with more files are cached across queries
MIN_PREFILTERED_ITEMS = 10_000  # Listing all contents takes about as long as reading this many entries.


class RankedFile(NamedTuple):
    entry: Entry
    position: int  # of its best item
    time: float | None
    score: float
    details: Mapping[str, Any]


class FileAggregator:
    """Aggregates the consecutive parts of one ranking, whose positions index `item_ids`."""

    def __init__(
        self,
        db: Connection,
        item_ids: np.ndarray,
        filters: Filters,
        excluded: ExampleFiles,
        entry_cache: dict[int, list[Entry]],
    ) -> None:
        self._db, self._item_ids, self._filters, self._excluded = db, item_ids, filters, excluded
        self._entry_cache = entry_cache
        self._seen_contents: set[int] = set()

    def iter_files(
        self, ranking: Ranking, full_directories: Sequence[bytes], batch_size: int
    ) -> Iterator[RankedFile]:
        """Yield the files of each new content. Those in `full_directories` may be left out."""
        if full_directories and len(ranking.positions) >= MIN_PREFILTERED_ITEMS:
            contents = read_content_ids(self._db, self._item_ids[ranking.positions])
            is_kept = np.isin(contents, read_contents_outside(self._db, full_directories), kind="table")
            ranking = Ranking(ranking.positions[is_kept], ranking.scores[is_kept], 0, ranking.details)
        for start in range(0, len(ranking.positions), batch_size):
            yield from self._iter_batch_files(ranking[start : start + batch_size])

    def _iter_batch_files(self, ranking: Ranking) -> Iterator[RankedFile]:
        item_ids = self._item_ids[ranking.positions].tolist()
        items = read_items(self._db, item_ids)
        uncached = {item.content for item in items.values() if item.content not in self._entry_cache}
        entries = find_entries_by_content(self._db, uncached - self._seen_contents, self._filters.directories)
        self._entry_cache |= {key: files for key, files in entries.items() if len(files) > MAX_UNCACHED_FILES}
        rows = zip(item_ids, ranking.positions.tolist(), ranking.scores.tolist(), strict=True)
        for item_id, position, score in rows:
            if (item := items.get(item_id)) and item.content not in self._seen_contents:
                self._seen_contents.add(item.content)
                files = entries.get(item.content) or self._entry_cache.get(item.content, [])
                for entry in self._filter_entries(files):
                    yield RankedFile(entry, position, item.time, score, ranking.details.get(position, {}))

    def select_found(self, item_ids: np.ndarray) -> np.ndarray:
        """Return a mask of the items whose content `iter_files` has reached."""
        items = read_items(self._db, ids := item_ids.tolist())
        return np.array([i in items and items[i].content in self._seen_contents for i in ids], bool)

    def _filter_entries(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        """Yield the entries that pass the filters and are no example, with one for all links to a file."""
        seen = set()
        for entry in entries:
            if not self._filters.accepts_capture_time(entry.taken):
                continue
            if entry.identity not in seen and entry not in self._excluded:
                yield entry
            seen.add(entry.identity)

    def order_by_matched_examples(self, ranking: Ranking) -> Ranking:
        """Put first the contents that match the most frames of a video, which a shared intro does not."""
        positions = ranking.positions.tolist()
        items = read_items(self._db, item_ids := self._item_ids[positions].tolist())
        contents = [items[i].content if i in items else 0 for i in item_ids]
        examples: dict[int, set[int]] = {content: set() for content in contents}
        for content, position in zip(contents, positions, strict=True):
            examples[content].update(ranking.details[position]["matched_examples"])
        order = np.argsort([-len(examples[content]) for content in contents], stable=True)
        return Ranking(ranking.positions[order], ranking.scores, ranking.pinned_count, ranking.details)


class DirectoryQuota:
    """Admits at most `max_count` files from each directory, or any number if that is None."""

    def __init__(self, max_count: int | None) -> None:
        self._max_count, self._counts = max_count, Counter[str]()

    def admit_file(self, file: RankedFile) -> bool:
        if self._max_count is None:
            return True
        self._counts[directory := os.path.dirname(file.entry.path)] += 1
        return self._counts[directory] <= self._max_count

    def list_full_directories(self) -> list[bytes]:
        paths = (path for path, count in self._counts.items() if count >= (self._max_count or 0))
        return [os.fsencode(os.path.join(path, "")) for path in paths]
