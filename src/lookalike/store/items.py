"""Items: the images in a content, to which descriptors belong. A still image has one, and a video several.

Items and contents share one sequence of ids, and a content's first item has the content's id. A method
describes all items of a content in one transaction. So `descriptors.item = contents.id` tells without a
join whether a content is described, and only the later items need a lookup to find their content.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lookalike.store.catalogue import IN_JSON_LIST, select_integer_array

if TYPE_CHECKING:
    import numpy as np

LATER_ITEMS = "items INDEXED BY later_items WHERE id != content"


class Item(NamedTuple):
    content: int
    time: float | None  # seconds from the start; None for a still image


def save_items(db: sqlite3.Connection, content: int, times: Sequence[float | None]) -> list[int]:
    """Return the ids of the items of `content`. If it has none, first create one for each of `times`."""
    if not db.execute("INSERT OR IGNORE INTO items VALUES (?1, ?1, ?2)", (content, times[0])).rowcount:
        return list_item_ids(db, [content])
    ids = [content]
    for time in times[1:]:
        [(item,)] = db.execute(
            "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'contents' RETURNING seq"
        )
        db.execute("INSERT INTO items VALUES (?, ?, ?)", (item, content, time))
        ids.append(item)
    return ids


def list_item_ids(db: sqlite3.Connection, contents: Sequence[int]) -> list[int]:
    """Return the ids of all items of `contents`, sorted."""
    rows = db.execute(f"SELECT id FROM {LATER_ITEMS} AND content {IN_JSON_LIST}", [json.dumps(contents)])
    return sorted([*contents, *(item for (item,) in rows)])


def list_item_times(db: sqlite3.Connection, content: int) -> list[float | None]:
    return [item.time for _, item in sorted(read_items(db, list_item_ids(db, [content])).items())]


def read_items(db: sqlite3.Connection, ids: Sequence[int]) -> dict[int, Item]:
    rows = db.execute(f"SELECT id, content, time FROM items WHERE id {IN_JSON_LIST}", [json.dumps(ids)])
    return {item: Item(content, time) for item, content, time in rows}


def read_content_ids(db: sqlite3.Connection, item_ids: np.ndarray) -> np.ndarray:
    """Return the content id of each of `item_ids`, which may be millions."""
    import numpy as np

    later_ids, contents = select_integer_array(db, "id || ',' || content", LATER_ITEMS).reshape(-1, 2).T
    if not len(later_ids):
        return item_ids
    contents_by_id = np.arange(item_ids.max(initial=later_ids.max()) + 1)
    contents_by_id[later_ids] = contents
    return contents_by_id[item_ids]


def get_max_item_id(db: sqlite3.Connection) -> int:
    """Return an upper bound of the number of items, without counting them; 0 for an empty index."""
    return db.execute("SELECT max(id) FROM items").fetchone()[0] or 0
