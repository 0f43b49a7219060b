"""Browsing the catalogue by date and by directory."""

import os
from collections import Counter
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import Index
from lookalike.store import browse


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("browse") / "index") as index:
        yield index.catalogue.db


DIRECTORIES = [b"/a/", b"/a/B/", b"/a/b c/", b"/a/b/", b"/a/b/x/", b"/a/\xff/", b"/a2/"]
DAYS = 20  # between the dates of contents 0, 1 and 2, which are those of 3, 4 and 5 too, and so on


@contextmanager
def insert_files(db, files):
    """Insert (directory, content) pairs until the block ends. Contents that no file has are orphans."""
    db.execute("BEGIN")
    try:
        db.executemany(
            "INSERT INTO directories (id, path, device, inode, image_count) VALUES (?, ?, 0, 0, ?)",
            [
                (id, path, sum(directory == path for directory, _ in files))
                for id, path in enumerate(DIRECTORIES)
            ],
        )
        db.executemany(
            "INSERT INTO contents (id, hash, size, mtime, inode, format, width, height, frame_count)"
            f" VALUES (?1, ?1, 1, ?1 % 3 * {DAYS * 86400 * 10**9}, 0, 'PNG', 1, 1, 1)",
            [[content] for content in range(9)],
        )
        db.executemany(
            "INSERT INTO files (id, directory, name, size, mtime, ctime, inode, device, is_link, content)"
            f" VALUES (?1, ?2, ?3, 1, ?4 % 3 * {DAYS * 86400 * 10**9}, 0, 0, 0, 0, ?4)",
            [
                [id, DIRECTORIES.index(path), b"%d" % id, content]
                for id, (path, content) in enumerate(files, 1)
            ],
        )
        db.execute(
            "INSERT INTO orphans (content, directory_path, orphaned_time)"
            " SELECT id, '', 0 FROM contents WHERE id NOT IN (SELECT content FROM files)"
        )
        yield
    finally:
        db.execute("ROLLBACK")


FILES = st.lists(st.tuples(st.sampled_from(DIRECTORIES), st.integers(0, 8)), max_size=25)


@given(FILES, st.sampled_from([(), (b"/a/",), (b"/a/b/", b"/a2/")]))
def test_months_count_each_file_in_the_directories(db, files, directories):
    inside = [content for path, content in files if not directories or path.startswith(directories)]
    expected = Counter("1970-02" if content % 3 == 2 else "1970-01" for content in inside)
    with insert_files(db, files):
        assert list(browse.count_by_month(db, directories).items()) == sorted(expected.items(), reverse=True)


@pytest.mark.skipif(os.sep != "/", reason="its rows hold POSIX paths")
@given(FILES)
def test_subdirectories_sum_all_below_them(db, files):
    paths = [path for path, _ in files]
    expected = [
        (child, sum(path.startswith(child) for path in paths), child == b"/a/b/" and b"/a/b/x/" in paths)
        for child in (b"/a/B/", b"/a/b/", b"/a/b c/", b"/a/\xff/")
    ]
    with insert_files(db, files):
        results = browse.list_subdirectories(db, b"/a/")
        assert sorted((each.path, each.image_count, each.has_subdirectories) for each in results) == sorted(
            e for e in expected if e[1]
        )
        assert all(
            os.fsencode(browse.find_cover_image(db, each).path).startswith(each.path) for each in results
        )
        assert browse.summarize_directory(db, b"/a/").image_count == len(paths) - paths.count(b"/a2/")


@given(st.lists(st.integers(0, 8), max_size=25), st.integers(1, 5), st.booleans())
def test_pages_by_date_hold_each_file_once_however_dates_and_contents_tie(db, contents, n, newer):
    results, cursor = [], None
    with insert_files(db, [(b"/a/", content) for content in contents]):
        while page := browse.list_by_date(db, (), n, cursor, newer):
            results += [entry.id for _, entry in page]
            cursor = page[-1][0]
    expected = sorted(
        ((content % 3, content, id) for id, content in enumerate(contents, 1)), reverse=not newer
    )
    assert results == [id for *_, id in expected]


@pytest.mark.parametrize("newer", [False, True])
def test_the_order_by_date_comes_from_the_index_not_from_sorting_all(db, newer):
    statements = []
    db.set_trace_callback(statements.append)
    browse.list_by_date(db, (), 10, newer=newer)
    db.set_trace_callback(None)
    plans = [str(db.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()) for sql in statements]
    assert len(plans) == 2 and all("files_by_date" in plan for plan in plans)
