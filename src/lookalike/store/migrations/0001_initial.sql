-- The catalogue. Paths and names are the file system's own bytes. A folder's path ends in a separator.

CREATE TABLE revision (number INTEGER NOT NULL); -- rises with every transaction, which outdates caches
INSERT INTO revision VALUES (0);

CREATE TABLE roots ( -- the folders that the user named
    path BLOB PRIMARY KEY,
    exclude TEXT NOT NULL DEFAULT '[]' -- globs, as JSON
) WITHOUT ROWID;

CREATE TABLE folders (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    device INTEGER NOT NULL,
    inode INTEGER NOT NULL, -- tells a folder that was emptied from an empty mount point
    offline INTEGER NOT NULL DEFAULT 0,
    listing BLOB, -- digest of its files' stamps; NULL while work remains
    described TEXT NOT NULL DEFAULT '', -- ids of the methods that are complete for that listing
    images INTEGER NOT NULL DEFAULT 0 -- how many of its files have a content
);
CREATE INDEX folders_by_inode ON folders (inode);

CREATE TABLE contents ( -- one for each distinct run of bytes that is an image
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash BLOB NOT NULL UNIQUE, -- XXH3, 128 bits
    size INTEGER NOT NULL,
    mtime INTEGER NOT NULL, -- this and the next, of the file last read: hints to recognise a moved file by
    inode INTEGER NOT NULL,
    format TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    taken TEXT,
    frames INTEGER NOT NULL
);
CREATE INDEX contents_by_size ON contents (size, mtime, inode);
CREATE INDEX contents_by_date ON contents ( -- for browse.py
    coalesce(taken, strftime('%Y-%m-%dT%H:%M:%S', mtime / 1000000000, 'unixepoch'))
);

CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    name BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime INTEGER NOT NULL, -- nanoseconds
    ctime INTEGER NOT NULL,
    inode INTEGER NOT NULL, -- 0 where the system does not tell
    device INTEGER NOT NULL,
    link INTEGER NOT NULL, -- reached through a symbolic link; the other columns describe the target
    content INTEGER, -- NULL if the file was skipped
    UNIQUE (folder, name)
);
CREATE INDEX files_by_content ON files (content, inode);

CREATE TABLE skips ( -- why a file has no content
    file INTEGER PRIMARY KEY,
    reason TEXT NOT NULL,
    detail TEXT NOT NULL,
    lasting INTEGER NOT NULL -- not tried again until the file changes
);

CREATE TABLE orphans ( -- contents that no file has now, kept for a while in case their drive comes back
    content INTEGER PRIMARY KEY,
    folder BLOB NOT NULL,
    since INTEGER NOT NULL -- seconds
);

CREATE TABLE methods (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    spec TEXT NOT NULL UNIQUE,
    edition TEXT NOT NULL, -- version and weights
    epoch TEXT NOT NULL, -- random; renewed when descriptors are deleted, which outdates the search array
    count INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE descriptors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    method INTEGER NOT NULL,
    content INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (content, method)
);
CREATE INDEX descriptors_by_method ON descriptors (method, id, content);

CREATE TABLE runs ( -- the journal: one for each clean-up
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started INTEGER NOT NULL -- seconds
);

CREATE TABLE places ( -- the folders, BASE/.lookalike-held/NAME, in which a run's files wait
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    path BLOB NOT NULL,
    inode INTEGER NOT NULL, -- tells it from a backup of it, once its base has moved
    base_inode INTEGER NOT NULL -- tells a place that was deleted from one whose drive is away
);

CREATE TABLE steps ( -- one for each file moved out, written before the move
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    place INTEGER NOT NULL,
    name BLOB NOT NULL, -- its path below the base, and below the place
    size INTEGER NOT NULL,
    hash BLOB NOT NULL,
    keeper BLOB, -- the file that stayed; NULL for a sidecar that has no twin
    keeper_hash BLOB NOT NULL,
    image INTEGER, -- for a sidecar, the step of its image
    state TEXT NOT NULL, -- see store/journal.py
    target BLOB NOT NULL -- where below the base it goes back to: its name, unless that was taken
);
CREATE INDEX steps_by_place ON steps (place);
CREATE INDEX steps_by_hash ON steps (hash);

CREATE TABLE verdicts ( -- pairs of contents that were compared on their pixels
    first INTEGER NOT NULL,
    second INTEGER NOT NULL, -- greater than first
    version INTEGER NOT NULL,
    verdict TEXT NOT NULL, -- JSON; null if they are not copies
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX verdicts_by_second ON verdicts (second);

CREATE TABLE traits ( -- quality and metadata of the contents that were compared, as JSON
    content INTEGER PRIMARY KEY,
    traits TEXT NOT NULL
);

CREATE TRIGGER forget_verdicts AFTER DELETE ON contents BEGIN
    DELETE FROM verdicts WHERE first = old.id OR second = old.id;
    DELETE FROM traits WHERE content = old.id;
END;

CREATE TABLE clusterings ( -- the outcomes of the last few searches for copies
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE, -- of all that the outcome depends on
    clusters TEXT NOT NULL -- JSON: lists of contents
);

CREATE TABLE not_copies ( -- the user's word that the files under one mark are not copies of each other
    mark INTEGER NOT NULL,
    hash BLOB NOT NULL,
    files INTEGER NOT NULL, -- how many of them have these bytes
    PRIMARY KEY (hash, mark)
) WITHOUT ROWID;
