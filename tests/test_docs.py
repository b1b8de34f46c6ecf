"""The manual is true: its examples run, and the links, options and names in it exist."""

import pkgutil
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from annotate.export import export
from annotate.labelling import Drive, label
from annotate.settings import Settings, parse_settings
from ncars_tools import read_rig
from ncars_tools.cli import COMMANDS, main
from ncars_tools.simulation import simulate_street

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def each_page(language=None):
    pages = [page for page in PAGES if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.stem for page in pages])


@pytest.fixture(scope="module")
def examples_folder(tmp_path_factory):
    """What the examples take for granted: a recording, a project and a dataset."""
    folder = tmp_path_factory.mktemp("examples")
    drives = [
        Drive(simulate_street(folder / name, 3, seed), boxes=folder / f"{name}_boxes.csv")
        for seed, name in enumerate(("drive", "second"), 1)
    ]
    project = label(drives, folder / "project", dense=True)
    export(project, folder / "dataset", include_unreviewed=True)
    project.db.close()
    return folder


@each_page("python")
def test_the_examples_run(page, examples_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples_folder, tmp_path / "work"))
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@each_page("toml")
def test_the_example_settings_and_rig_files_are_accepted(page, tmp_path):
    for block in blocks(page, "toml"):
        if "video" in tomllib.loads(block):
            (tmp_path / "rig.toml").write_text(block, "utf-8")
            assert read_rig(tmp_path / "rig.toml").to_sensor([[960, 540]]).round().tolist() == [[320, 240]]
        else:
            assert parse_settings(tomllib.loads(block), page) != Settings()


@each_page()
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page()
def test_the_options_and_calls_named_exist(page):
    text = page.read_text("utf-8")
    for name, rest in re.findall(rf"\bncars ({'|'.join(COMMANDS)})\b([^`#\n]*)", text):
        known = {option for parameter in main.get_command(None, name).params for option in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}
    for name in re.findall(r"`((?:ncars_tools|annotate|features)(?:\.\w+)+)`", text):
        pkgutil.resolve_name(name)


def test_every_setting_is_explained():
    text, table = (ROOT / "docs/settings.md").read_text("utf-8"), Settings()
    keys = [key for section in (table.protocol, table.sampling, table.detection) for key in vars(section)]
    assert [key for key in keys if f"{key}`" not in text] == []
