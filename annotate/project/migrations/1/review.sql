-- What people decide. Rows are only ever added: an undo is one more action.

-- `target` is the action undone or redone, or the audit that the action belongs to. `request` is chosen by the
-- sender, so that one sent twice counts once.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    reviewer TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('decide', 'undo', 'redo', 'audit', 'abandon')),
    summary TEXT NOT NULL,
    target INTEGER REFERENCES actions (id),
    request TEXT UNIQUE,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);

-- `label` is NULL for a rejection. The instant and the box are those of the crop that was judged.
CREATE TABLE decisions (
    action INTEGER NOT NULL REFERENCES actions (id),
    sample_id TEXT NOT NULL,
    role TEXT NOT NULL CHECK (role IN ('opinion', 'audit', 'revision', 'ruling', 'unseen', 'box', 'draw', 'reopen')),
    label TEXT,
    flags TEXT NOT NULL,
    recording TEXT NOT NULL REFERENCES recordings (name),
    box_us INTEGER NOT NULL,
    events INTEGER NOT NULL,
    x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL
);
CREATE INDEX decisions_by_action ON decisions (action);
-- Not by sample: ids are scattered, so saving a page would rewrite a block of the index for each tile.
CREATE INDEX decisions_by_recording ON decisions (recording);

-- The samples that an audit speaks for. Those drawn have their number in the `draw`, and the `label` that they bore
-- then: an answer that differs from it counts as an error.
CREATE TABLE audit_samples (
    action INTEGER NOT NULL REFERENCES actions (id),
    sample_id TEXT NOT NULL REFERENCES samples (sample_id),
    draw INTEGER,
    label TEXT CHECK ((label IS NULL) = (draw IS NULL)),
    PRIMARY KEY (action, sample_id)
) WITHOUT ROWID;
CREATE INDEX audits_by_sample ON audit_samples (sample_id);

-- In place of a foreign key: a sample that a person drew is in no table but `decisions`.
CREATE TRIGGER reviewed_samples_stay BEFORE DELETE ON samples
WHEN EXISTS (SELECT 1 FROM decisions WHERE recording = old.recording AND sample_id = old.sample_id)
BEGIN SELECT RAISE(ABORT, 'the sample has been reviewed'); END;

CREATE TRIGGER actions_stay BEFORE DELETE ON actions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER actions_are_final BEFORE UPDATE ON actions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER decisions_stay BEFORE DELETE ON decisions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER decisions_are_final BEFORE UPDATE ON decisions BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER audits_stay BEFORE DELETE ON audit_samples BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER audits_are_final BEFORE UPDATE ON audit_samples BEGIN SELECT RAISE(ABORT, 'append only'); END;
