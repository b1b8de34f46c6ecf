"""Event files. Each format is one module that returns a `Source`; every source is cleaned the same way."""

from ncars_tools.formats.event_file import EventFile
from ncars_tools.formats.opening import decode_events, open_events, open_recording, read_events

__all__ = ["EventFile", "decode_events", "open_events", "open_recording", "read_events"]
