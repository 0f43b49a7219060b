-- Format 2. Descriptors, search arrays, exclusions, not-copies marks and the journal are kept.
-- The other caches start empty. No statement rewrites the descriptors, which are most of the file.

DROP TRIGGER forget_verdicts;
DROP TABLE verdicts;
DROP TABLE traits;
DROP TABLE IF EXISTS proofs; -- optional in format 1
DELETE FROM clusterings;
DROP INDEX contents_by_date;
DROP INDEX folders_by_inode;
DROP INDEX steps_by_place;
DROP INDEX steps_by_hash;

-- Directories and files

ALTER TABLE roots RENAME exclude TO exclude_globs;

ALTER TABLE folders RENAME TO directories;
ALTER TABLE directories RENAME offline TO is_offline;
ALTER TABLE directories RENAME listing TO listing_digest;
ALTER TABLE directories RENAME described TO complete_method_ids;
ALTER TABLE directories RENAME images TO image_count;
-- A JSON object: the number of files that were not read because of their suffix, by suffix.
ALTER TABLE directories ADD ignored_suffixes TEXT NOT NULL DEFAULT '{}';
-- Whether it was on another volume than its parent when it was last listed; NULL if not recorded.
ALTER TABLE directories ADD is_mount_point INTEGER;
CREATE INDEX directories_by_inode ON directories (inode);

ALTER TABLE contents RENAME taken TO capture_time;
ALTER TABLE contents RENAME frames TO frame_count;
-- The length of a video in seconds; NULL for a still image.
ALTER TABLE contents ADD duration REAL;
CREATE INDEX videos ON contents (id) WHERE duration IS NOT NULL;
ALTER TABLE skips RENAME lasting TO is_permanent;
-- The DECODER_VERSION that read the bytes. An update reads a file again if the stored one is lower.
ALTER TABLE contents ADD decoder_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE skips ADD decoder_version INTEGER NOT NULL DEFAULT 1;

ALTER TABLE files RENAME folder TO directory;
ALTER TABLE files RENAME link TO is_link;
-- The capture time that filters and listings use: from a sidecar, or else that of the content.
ALTER TABLE files ADD capture_time TEXT;
-- A digest of the names, sizes and times of the file's sidecars; NULL if it has none.
ALTER TABLE files ADD sidecar_digest BLOB;
UPDATE files SET capture_time = c.capture_time FROM contents c
WHERE c.id = files.content AND c.capture_time IS NOT NULL;
CREATE INDEX files_by_date ON files ( -- for browse.py
    coalesce(capture_time, strftime('%Y-%m-%dT%H:%M:%S', mtime / 1000000000, 'unixepoch')), content
) WHERE content IS NOT NULL;

ALTER TABLE orphans RENAME folder TO directory_path;
ALTER TABLE orphans RENAME since TO orphaned_time;
ALTER TABLE orphans ADD may_have_thumbnails INTEGER NOT NULL DEFAULT 1;
CREATE INDEX orphans_with_thumbnails ON orphans (content) WHERE may_have_thumbnails;

-- Items and their features

CREATE TABLE items ( -- the images in a content; see items.py
    id INTEGER PRIMARY KEY, -- from the sequence of contents; the first item has its content's id
    content INTEGER NOT NULL,
    time REAL -- seconds from the start; NULL for a still image
);
CREATE INDEX later_items ON items (content) WHERE id != content;
INSERT INTO items (id, content) SELECT id, id FROM contents;
ALTER TABLE descriptors RENAME content TO item;

ALTER TABLE methods RENAME edition TO extractor_version;
ALTER TABLE methods RENAME count TO descriptor_count;
-- Fingerprints are not searched. With a new epoch, the next update deletes their search array.
UPDATE methods SET epoch = hex(randomblob(8)) WHERE spec = 'fingerprint';

-- The journal

ALTER TABLE runs RENAME started TO start_time;

-- A quarantine is identified by its manifest, so base_inode goes. SQLite 3.40 cannot DROP a last column
-- that follows a comment with a comma.
CREATE TABLE quarantines (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    path BLOB NOT NULL,
    inode INTEGER NOT NULL
);
INSERT INTO quarantines SELECT id, run, path, inode FROM places;
DROP TABLE places;
CREATE TABLE quarantine_backups ( -- copies of a quarantine directory, indexed while the original was present
    quarantine INTEGER NOT NULL,
    path BLOB NOT NULL,
    PRIMARY KEY (quarantine, path)
) WITHOUT ROWID;

ALTER TABLE steps RENAME TO journal_records;
ALTER TABLE journal_records RENAME place TO quarantine;
ALTER TABLE journal_records RENAME keeper TO kept_path;
ALTER TABLE journal_records RENAME keeper_hash TO kept_hash;
ALTER TABLE journal_records RENAME image TO image_record;
ALTER TABLE journal_records RENAME target TO restored_name;
CREATE INDEX journal_records_by_quarantine ON journal_records (quarantine);
CREATE INDEX journal_records_by_hash ON journal_records (hash);

CREATE TABLE journal_operations ( -- the files that a run linked or imported; see operations.py
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    kind TEXT NOT NULL,
    path BLOB NOT NULL,
    source_path BLOB NOT NULL,
    size INTEGER NOT NULL,
    hash BLOB NOT NULL,
    state TEXT NOT NULL,
    details TEXT NOT NULL -- JSON
);
CREATE INDEX journal_operations_by_state ON journal_operations (state, run);
CREATE INDEX journal_operations_by_run ON journal_operations (run);

ALTER TABLE not_copies RENAME files TO file_count;
-- The location of a file that the user took out of a group; see separations.py.
ALTER TABLE not_copies ADD path_digest BLOB;
ALTER TABLE not_copies ADD inode INTEGER;

-- Caches. Each row has the version of the code that computed it; that of a clustering is in its digest.

CREATE TABLE verification_results ( -- pairs of contents that were compared on their pixels
    first INTEGER NOT NULL,
    second INTEGER NOT NULL, -- greater than first
    version INTEGER NOT NULL,
    result TEXT NOT NULL, -- JSON
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX verification_results_by_second ON verification_results (second);

CREATE TABLE encoding_metadata ( -- of the contents that were compared
    content INTEGER PRIMARY KEY,
    metadata TEXT NOT NULL, -- JSON
    version INTEGER NOT NULL
);

CREATE TABLE comparisons ( -- full-size comparisons of a copy with the file that is kept
    kept_content INTEGER NOT NULL,
    copy_content INTEGER NOT NULL,
    lossy INTEGER NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (kept_content, copy_content, lossy)
) WITHOUT ROWID;
CREATE INDEX comparisons_by_copy ON comparisons (copy_content);

CREATE TABLE shots ( -- of the contents that may belong to a burst
    content INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    sharpness REAL NOT NULL,
    exposure REAL NOT NULL,
    preview BLOB NOT NULL -- a small JPEG; empty if the image is no photo
);

CREATE TABLE video_signatures ( -- see videos.py
    content INTEGER NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (content, kind)
);

CREATE TABLE video_comparisons (
    first INTEGER NOT NULL,
    second INTEGER NOT NULL,
    version INTEGER NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX video_comparisons_by_second ON video_comparisons (second);

CREATE TRIGGER delete_content_caches AFTER DELETE ON contents BEGIN
    DELETE FROM shots WHERE content = old.id;
    DELETE FROM video_signatures WHERE content = old.id;
    DELETE FROM video_comparisons WHERE first = old.id OR second = old.id;
    DELETE FROM verification_results WHERE first = old.id OR second = old.id;
    DELETE FROM comparisons WHERE kept_content = old.id OR copy_content = old.id;
    DELETE FROM encoding_metadata WHERE content = old.id;
    DELETE FROM clusterings;
END;

-- The ids of files that were moved or removed, so that a saved search still finds its example.

CREATE TABLE removed_files (
    id INTEGER PRIMARY KEY,
    content INTEGER NOT NULL,
    inode INTEGER NOT NULL
);
CREATE INDEX removed_files_by_content ON removed_files (content);

CREATE TRIGGER record_removed_file AFTER DELETE ON files WHEN old.content IS NOT NULL BEGIN
    INSERT OR REPLACE INTO removed_files VALUES (old.id, old.content, old.inode);
END;

CREATE TRIGGER delete_removed_files AFTER DELETE ON contents BEGIN
    DELETE FROM removed_files WHERE content = old.id;
END;
