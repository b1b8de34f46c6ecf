"""The part of migration 2 that SQL cannot do: each recording of version 1 gets a run, a scene and checksums.

No file is moved or changed. The pieces of version 1 hold both events and frames, and serve as both.
"""

import json
import sqlite3
from pathlib import Path
from typing import Any

from annotate.project.checksums import MISSING, checksum_of
from annotate.project.records import Recording, Run
from annotate.settings import FRAME_PERIOD_US, SIZE_LIMITS, Settings, parse_settings
from ncars_tools.protocol import Protocol

Row = dict[str, Any]

_OLD_COLUMNS = (
    'sample_id, recording, label, "group", track, box_us, start_us, events, score, score_spread, stale, hot_share, '
    "vehicle_gap, position, split, path, x0, y0, x1, y1"
)


def convert_recordings(db: sqlite3.Connection, folder: Path) -> None:
    facts = {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM facts").fetchall()}
    cursor = db.execute("SELECT * FROM old_recordings ORDER BY id")
    old = [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor.fetchall()]
    table = facts.get("settings") or Settings(fixed_limits=SIZE_LIMITS).as_table()
    settings = parse_settings(table, folder)
    db.execute(
        f"INSERT INTO samples ({_OLD_COLUMNS}, end_us) SELECT {_OLD_COLUMNS}, "
        "CASE WHEN position IS NULL THEN start_us + ? ELSE 2 * box_us - start_us + 2 END FROM old_samples ORDER BY id",
        (settings.protocol.window_us,),
    )
    for row in old:
        row |= {"details": json.loads(row["details"]), "folder": f"recordings/{row['id']}"}
        if row["kind"] == "drive":
            _convert_drive(db, folder, row, table, facts.get("detector"), settings.protocol)
        elif row["stage"] == "done":
            record = {key: row[key] for key in ("name", "source", "fingerprint", "folder")} | row["details"]
            db.execute("INSERT INTO imports (name, record) VALUES (?, ?)", (row["name"], json.dumps(record)))
            _enter_files(db, folder, row["folder"], ["samples.h5"])
    if any(row["kind"] == "drive" for row in old):
        db.execute("INSERT INTO facts VALUES ('limits_do_not_scale', 'true')")
    for name in ("old_samples", "old_detections", "objects", "old_recordings"):
        db.execute(f"DROP TABLE {name}")


def _convert_drive(
    db: sqlite3.Connection, folder: Path, row: Row, settings: Row, detector: Row | None, protocol: Protocol
) -> None:
    details, name, run = row["details"], row["name"], None
    stamp, boxes, range_us = details.pop("stamp", ""), details.pop("boxes"), details.pop("range_us")
    if row["stage"] != "started":
        record = {key: row[key] for key in ("name", "source", "fingerprint", "width", "height", "start_us", "end_us")}
        has_gray = "gray_us" in details
        record["details"] = details
        record["run"] = {
            "settings": settings,
            "reading": {"range_us": range_us},
            "events_folder": row["folder"],
            "frames_folder": row["folder"] if has_gray else None,
            # Version 1 did not note where the gray levels came from.
            "frame_source": {"kind": "gray levels"} if has_gray else None,
            "boxes": boxes and {"digest": boxes, "folder": row["folder"], "name": "a file of boxes"},
            "detector": None if boxes else detector,
            "detections": None if boxes else f"version 1: {name}",
        }
        run = db.execute("INSERT INTO runs (record) VALUES (?)", (json.dumps(record),)).lastrowid
        pieces = _piece_names(folder / row["folder"])
        _enter_files(db, folder, row["folder"], pieces + ["boxes.npy"] * bool(boxes))
    db.execute(
        "INSERT INTO recordings VALUES (?, ?, ?, ?, ?, ?)",
        (name, row["source"], row["fingerprint"], stamp, row["stage"], run),
    )
    if row["stage"] == "done":
        db.execute("INSERT INTO scenes VALUES (?, ?)", (name, _scene(db, name, None if boxes else details["gray_us"])))
    _enter_drawn_samples(db, row, protocol)


def _piece_names(folder: Path) -> list[str]:
    listed = folder / "pieces.txt"
    names = {f"{int(number):06d}.h5" for number in listed.read_text("ascii").split()} if listed.exists() else set()
    return sorted(names | {path.name for path in folder.glob("[!.]*.h5")})


def _enter_files(db: sqlite3.Connection, project_folder: Path, folder: str, names: list[str]) -> None:
    for name in names:
        path = project_folder / folder / name
        checksum = checksum_of(path) if path.exists() else MISSING
        db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", (folder, name, *checksum))


def _scene(db: sqlite3.Connection, name: str, gray_us: list[int] | None) -> bytes:
    import numpy as np

    from annotate.scene import Role, Scene, make_objects

    query = "SELECT box_us, track, sure, score, x0, y0, x1, y1, name FROM objects WHERE recording = ? ORDER BY 1, 2"
    rows = db.execute(query, (name,)).fetchall()
    t_us, tracks, sure = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
    objects = make_objects(
        len(rows),
        t_us=t_us,
        track=tracks,
        role=np.where(sure, Role.SURE, Role.DOUBTFUL),
        score=[row[3] for row in rows],
        xyxy=np.reshape([row[4:8] for row in rows], (-1, 4)),
        name=[row[8] for row in rows],
    )
    instants = np.arange(gray_us[0], gray_us[1] + 1, FRAME_PERIOD_US) if gray_us else np.unique(t_us)
    return Scene(instants, objects).to_bytes()


def _enter_drawn_samples(db: sqlite3.Connection, row: Row, protocol: Protocol) -> None:
    """In version 1, a sample that a person drew stood only in the log."""
    name = row["name"]
    recording = Recording(name, "", "", row["width"], row["height"], Run(Settings()), row["start_us"], row["end_us"])
    query = (
        "SELECT sample_id, label, box_us, events, x0, y0, x1, y1 FROM decisions WHERE role = 'draw' AND recording = ?"
    )
    for drawn in db.execute(query, (name,)).fetchall():
        start_us = protocol.start_us(drawn[2])
        db.execute(
            'INSERT INTO samples (sample_id, label, box_us, events, x0, y0, x1, y1, recording, "group", start_us, '
            "end_us, drawn) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
            (*drawn, name, recording.group_at(drawn[2]), start_us, start_us + protocol.window_us),
        )
