"""Real faults, in a child process: a kill, a Ctrl-C, and a disk that takes no more."""

import itertools
import os
import resource
import signal
import sqlite3
import sys
import traceback

from ncars_tools import NcarsError

_FILE_OPERATIONS = {"open", "os.rename", "os.mkdir", "os.remove", "os.rmdir"}


def in_child(action, prepare):
    """Returns "finished", "refused", "interrupted" or "killed"."""
    if (child := os.fork()) == 0:
        code = 3
        try:
            prepare()
            action()
            code = 0
        except NcarsError:
            code = 1
        except KeyboardInterrupt:
            code = 2
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "finished", 1: "refused", 2: "interrupted", -signal.SIGKILL: "killed"}[code]


def signal_at(step, number, under):
    """Send the signal just before the process's `step`th operation on a path under that folder."""
    steps = itertools.count()

    def hook(event, arguments):
        path = str(arguments[0]) if event in _FILE_OPERATIONS else ""
        if (path.startswith(str(under)) or event == "os.remove") and next(steps) == step:
            os.kill(os.getpid(), number)

    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(hook)

    return prepare


def killed_at(step, counts=lambda statement: statement == "COMMIT"):
    """Kill the process just before its `step`th rename of a file, or SQL statement that counts."""
    steps = itertools.count()

    def note(applies):
        if applies and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect(*arguments, plain=sqlite3.connect, **options):
        db = plain(*arguments, **options)
        db.set_trace_callback(lambda statement: note(counts(statement)))
        return db

    def prepare():
        sqlite3.connect = connect
        sys.addaudithook(lambda event, _: note(event == "os.rename"))

    return prepare


def room_for(size):
    """Make every write fail that would take a file past `size` bytes."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
