-- The log takes new kinds of action and new roles, so its tables are made again without the lists of the old ones.

PRAGMA legacy_alter_table = ON;
ALTER TABLE actions RENAME TO old_actions;
ALTER TABLE decisions RENAME TO old_decisions;

-- `target` is the action undone or redone, or the audit that the action belongs to. `request` is chosen by the
-- sender, so that one sent twice counts once.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    reviewer TEXT NOT NULL,
    kind TEXT NOT NULL,
    summary TEXT NOT NULL,
    target INTEGER REFERENCES actions (id),
    request TEXT UNIQUE,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);

-- `label` is NULL for a rejection, which may have a `reason`. The instant and the box are those of the crop that was judged.
CREATE TABLE decisions (
    action INTEGER NOT NULL REFERENCES actions (id),
    sample_id TEXT NOT NULL,
    role TEXT NOT NULL,
    label TEXT,
    flags TEXT NOT NULL,
    recording TEXT NOT NULL,
    box_us INTEGER NOT NULL,
    events INTEGER NOT NULL,
    x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL,
    reason TEXT
);

INSERT INTO actions SELECT * FROM old_actions ORDER BY id;
INSERT INTO decisions SELECT *, NULL FROM old_decisions ORDER BY rowid;
DROP TABLE old_decisions;
DROP TABLE old_actions;

-- Not by sample: ids are scattered, so saving a page would rewrite a block of the index for each tile.
CREATE INDEX decisions_by_action ON decisions (action);

CREATE TRIGGER actions_stay BEFORE DELETE ON actions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER actions_are_final BEFORE UPDATE ON actions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER decisions_stay BEFORE DELETE ON decisions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER decisions_are_final BEFORE UPDATE ON decisions BEGIN SELECT RAISE(ABORT, 'append only'); END;
