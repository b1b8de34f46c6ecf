-- What people make of objects. Each row belongs to an action, and counts for as long as that action is not undone.

-- An object as an action left it; the last row of a `key` is the one that holds. `origin` stands for the events that
-- were on the screen. `boxes` are the object's own, and `replaces` the proposed ones that it was made from, both as
-- packed records of `edits.TRACK_DTYPE`. `proposed_name` is NULL for an object that a person drew.
CREATE TABLE object_edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    action INTEGER NOT NULL REFERENCES actions (id),
    recording TEXT NOT NULL,
    origin TEXT NOT NULL,
    "key" TEXT NOT NULL,
    state TEXT NOT NULL,
    name TEXT NOT NULL,
    proposed_name TEXT,
    reason TEXT,
    boxes BLOB NOT NULL,
    replaces BLOB NOT NULL
);
CREATE INDEX object_edits_by_recording ON object_edits (recording, id);
CREATE INDEX object_edits_by_action ON object_edits (action);

-- A person says that no object is missing from `start_us` to before `end_us`, or takes that back.
CREATE TABLE stretch_marks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    action INTEGER NOT NULL REFERENCES actions (id),
    recording TEXT NOT NULL,
    origin TEXT NOT NULL,
    start_us INTEGER NOT NULL,
    end_us INTEGER NOT NULL,
    complete INTEGER NOT NULL
);

-- The rows of `samples` that an action overwrote, as JSON, so that undoing it can put back the very same. Each undo or
-- redo of the action adds the rows that it overwrote in turn. They fit only the `run` that was current then.
CREATE TABLE overwritten_samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    action INTEGER NOT NULL REFERENCES actions (id),
    run INTEGER NOT NULL REFERENCES runs (id),
    content TEXT NOT NULL
);
CREATE INDEX overwritten_samples_by_action ON overwritten_samples (action);

CREATE TRIGGER object_edits_stay BEFORE DELETE ON object_edits BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER object_edits_are_final BEFORE UPDATE ON object_edits BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER stretch_marks_stay BEFORE DELETE ON stretch_marks BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER stretch_marks_are_final BEFORE UPDATE ON stretch_marks BEGIN SELECT RAISE(ABORT, 'append only'); END;
