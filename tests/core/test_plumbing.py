import subprocess
import sys
import time
from itertools import count, islice

import pytest

from ncars_tools.atomic import atomic_file
from ncars_tools.cli import COMMANDS
from ncars_tools.parallel import ordered_map


def test_results_keep_their_order_and_only_a_few_items_are_taken_ahead():
    items = count()
    results = ordered_map(lambda n: time.sleep(0.01 * (n % 2 == 0)) or n * n, items, jobs=3)
    assert list(islice(results, 6)) == [0, 1, 4, 9, 16, 25]
    assert next(items) <= 11


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_file(path) as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.txt", "old")]


def test_no_help_page_loads_a_heavy_library():
    script = f"""
import sys
from ncars_tools.cli import main
for name in {[[], *([name] for name in COMMANDS)]}:
    assert main([*name, "--help"], standalone_mode=False) == 0
    assert not {{"torch", "numba", "sklearn", "cv2"}} & set(sys.modules), name
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") == len(COMMANDS) + 1


def test_a_mistyped_command_gets_a_suggestion(ncars):
    assert "Did you mean label?" in ncars("lable", fails=True)


def test_compiling_is_announced_once():
    script = """
import logging, sys
from numba import njit
from ncars_tools.commands.compiling import announce_compiling
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
sys.stderr.isatty = lambda: True
announce_compiling()
njit(lambda: 1)(), njit(lambda: 2)()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).count("Compiling") == 1
