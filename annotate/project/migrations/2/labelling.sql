-- Runs, and what they propose. `version_2.py` fills `runs`, `scenes`, `files` and `imports` from the old tables.

DROP TRIGGER reviewed_samples_stay;
DROP INDEX samples_by_time;
-- With this, other tables' references keep to a name while the table behind it is replaced.
PRAGMA legacy_alter_table = ON;
ALTER TABLE recordings RENAME TO old_recordings;
ALTER TABLE samples RENAME TO old_samples;
ALTER TABLE detections RENAME TO old_detections;

-- A recording as one run saw it, as JSON. Rows are only ever added.
CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);

-- `run` is the current one. A recording is `started` until its events are in the project, and `stored` until its
-- samples are. `stamp` tells whether the file at `source` was touched since its fingerprint was taken.
CREATE TABLE recordings (
    name TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    stamp TEXT NOT NULL,
    stage TEXT NOT NULL CHECK (stage IN ('started', 'stored', 'done', 'removed')),
    run INTEGER REFERENCES runs (id)
);

-- A dataset that was imported for review, as JSON.
CREATE TABLE imports (name TEXT NOT NULL UNIQUE, record TEXT NOT NULL, removed INTEGER NOT NULL DEFAULT 0);

-- The objects that a recording's current run found.
CREATE TABLE scenes (recording TEXT PRIMARY KEY, content BLOB NOT NULL);

-- The files of each folder of bulk data, entered once the folder is whole.
CREATE TABLE files (
    folder TEXT NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;

-- The detector's raw answers. `key` stands for the frames, the detector and the way it was run.
CREATE TABLE detections (key TEXT NOT NULL, piece INTEGER NOT NULL, boxes BLOB NOT NULL, PRIMARY KEY (key, piece));
INSERT INTO detections SELECT 'version 1: ' || recording, piece, boxes FROM old_detections;

-- Every sample that the project has ever had. One that a later run does not keep is no longer `current`. A row that
-- changes is written anew with a higher `id`, so a reader catches up by asking for the ids above the last it saw.
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    current INTEGER NOT NULL DEFAULT 1,
    drawn INTEGER NOT NULL DEFAULT 0,
    sample_id TEXT NOT NULL UNIQUE,
    recording TEXT NOT NULL,
    label TEXT NOT NULL,
    "group" TEXT NOT NULL,
    track INTEGER,
    box_us INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    end_us INTEGER NOT NULL,
    events INTEGER NOT NULL,
    score REAL,
    score_spread REAL,
    stale REAL,
    hot_share REAL,
    vehicle_gap REAL,
    misfit REAL,
    matched_to TEXT,
    position INTEGER,
    split TEXT,
    path TEXT,
    x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL
);
CREATE INDEX samples_by_time ON samples (recording, box_us);
CREATE TRIGGER samples_stay BEFORE DELETE ON samples BEGIN SELECT RAISE(ABORT, 'append only'); END;
