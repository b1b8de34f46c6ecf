-- The split that each sample was last exported in, so that its object stays on that side.
CREATE TABLE exported_samples (sample_id TEXT PRIMARY KEY, split TEXT NOT NULL) WITHOUT ROWID;

-- Every name that a sample was ever exported under. Within a layout's `folder`, a name is never given to another.
CREATE TABLE file_names (
    layout TEXT NOT NULL,
    folder TEXT NOT NULL,
    name TEXT NOT NULL,
    sample_id TEXT NOT NULL,
    UNIQUE (layout, folder, name)
);

-- Version 1 recorded no names. A project that it exported gives the same names again, as far as it can.
INSERT INTO facts SELECT 'exported by version 1', 'true' WHERE EXISTS (SELECT 1 FROM assignments);
