-- What labelling and importing write. People's decisions are kept apart from these proposals.

-- JSON values: the settings and the detector that the proposals were made with.
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('drive', 'dataset')),
    source TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    end_us INTEGER NOT NULL,
    stage TEXT NOT NULL CHECK (stage IN ('started', 'stored', 'done')),
    details TEXT NOT NULL
);

-- The detector's raw answers, a row for each piece, so that an interrupted run need not ask again.
CREATE TABLE detections (
    recording TEXT NOT NULL REFERENCES recordings (name),
    piece INTEGER NOT NULL,
    boxes BLOB NOT NULL,
    PRIMARY KEY (recording, piece)
);

CREATE TABLE objects (
    recording TEXT NOT NULL REFERENCES recordings (name),
    box_us INTEGER NOT NULL,
    track INTEGER NOT NULL,
    name TEXT NOT NULL,
    label TEXT,
    sure INTEGER NOT NULL,
    score REAL NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    PRIMARY KEY (recording, box_us, track)
) WITHOUT ROWID;

CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sample_id TEXT NOT NULL UNIQUE,
    recording TEXT NOT NULL REFERENCES recordings (name),
    label TEXT NOT NULL,
    "group" TEXT NOT NULL,
    track INTEGER,
    box_us INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    events INTEGER NOT NULL,
    score REAL,
    score_spread REAL,
    stale REAL,
    hot_share REAL,
    vehicle_gap REAL,
    position INTEGER,
    split TEXT,
    path TEXT,
    x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL
);
CREATE INDEX samples_by_time ON samples (recording, box_us);
