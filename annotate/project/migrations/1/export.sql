-- The split that each recording was exported in. By name and with no foreign key, so that it outlasts a relabelling.
-- Up to the gap a recording is in `split`, and after it in the other; with no gap it is whole.
-- `track_splits` is a JSON object: the split that each track crossing the gap was kept in.
CREATE TABLE assignments (
    recording TEXT PRIMARY KEY,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    gap_start_us INTEGER,
    gap_end_us INTEGER,
    track_splits TEXT NOT NULL,
    by_user INTEGER NOT NULL
);
