import itertools
import shutil
import signal
from functools import partial

import pytest

from annotate.export import export
from annotate.importing import import_dataset
from annotate.project import Project
from ncars_tools import Dataset
from ncars_tools.datasets.layouts.hdf5 import _Disk
from ncars_tools.errors import FormatError, ProjectError
from ncars_tools.events import extent
from ncars_tools.formats.dat import encode_dat
from tests.datasets.faults import in_child, room_for, signal_at
from tests.datasets.made import contents, random_events, release_contents, release_files, write
from tests.export.projects import decide, manifest

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")


@pytest.fixture
def release(tmp_path):
    return write(tmp_path / "release", release_files())


def pets(folder, names=("cat", "dog (small)")):
    files = {f"{s}/{n}/1.dat": encode_dat(random_events([len(s), len(n)])) for s in ("train", "test") for n in names}
    return write(folder, files)


def test_an_imported_dataset_needs_no_source_and_keeps_its_splits(ncars, release, tmp_path):
    assert "28 samples" in ncars("import", release, "--project", tmp_path / "p")
    shutil.rmtree(release)
    project = Project(tmp_path / "p")
    sample = project.samples()[-1]
    events = random_events([3, 4], 53)
    assert (sample.path, sample.label, sample.split) == ("n-cars_test/cars/obj_000003_td.dat", "cars", "test")
    assert (project.sample_events(sample).tobytes(), sample.size_wh) == (events.tobytes(), extent(events))
    export(project, tmp_path / "out", include_unreviewed=True)
    assert contents(tmp_path / "out") == release_contents()

    decide(project, [sample], "background")
    export(project, tmp_path / "out", replace=True)
    [row] = manifest(tmp_path / "out")
    assert (row["path"], row["source"]) == ("n-cars_test/background/obj_000014_td.dat", sample.path)
    with pytest.raises(ProjectError, match="has no recording"):
        export(project, tmp_path / "out", "yolo")


def test_the_same_samples_are_imported_once_and_changed_ones_are_noticed(release, tmp_path):
    first = import_dataset(release, tmp_path / "p")
    assert import_dataset(release, tmp_path / "p") == first
    assert import_dataset(shutil.make_archive(tmp_path / "copy", "zip", release), tmp_path / "p") == first
    write(release, {"n-cars_test/cars/obj_000003_td.dat": encode_dat(random_events(99))})
    with pytest.raises(ProjectError, match="has changed"):
        import_dataset(release, tmp_path / "p")
    assert Project(tmp_path / "p").imports() == {"release": first}


def test_two_datasets_of_one_name_are_told_apart(release, tmp_path):
    import_dataset(release, tmp_path / "p")
    assert import_dataset(pets(tmp_path / "other/release", ["cars"]), tmp_path / "p").name == "release-2"
    assert len(export(tmp_path / "p", tmp_path / "out", include_unreviewed=True).written) == 30


def test_other_classes_become_the_projects_but_do_not_mix(project, tmp_path):
    import_dataset(pets(tmp_path / "pets"), tmp_path / "p")
    export(tmp_path / "p", tmp_path / "out", include_unreviewed=True)
    assert Dataset(tmp_path / "out").classes == ["cat", "dog _small_"]
    with pytest.raises(ProjectError, match="class 'cat'"):
        import_dataset(tmp_path / "pets", project.folder)


def test_an_export_comes_back_with_its_ids_and_origins(project, tmp_path):
    export(project, tmp_path / "first", "hdf5", include_unreviewed=True)
    import_dataset(tmp_path / "first", tmp_path / "p")
    export(tmp_path / "p", tmp_path / "second", "hdf5", include_unreviewed=True)
    assert manifest(tmp_path / "second") == [row | {"source": row["path"]} for row in manifest(tmp_path / "first")]
    with pytest.raises(ProjectError, match="already holds"):
        import_dataset(tmp_path / "first", project.folder)


def test_a_bad_file_or_a_full_disk_leaves_nothing_behind(release, tmp_path):
    write(release, {"n-cars_test/cars/large.dat": encode_dat(random_events(0, 200_000))})
    assert in_child(lambda: import_dataset(release, tmp_path / "p"), room_for(300_000)) == "refused"
    write(release, {"n-cars_test/cars/obj_000003_td.dat": b"% Version 9\n\0\x08"})
    with pytest.raises(FormatError, match="obj_000003"):
        import_dataset(release, tmp_path / "p")
    assert not Project(tmp_path / "p").imports()
    assert not list((tmp_path / "p").rglob("*.h5"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_after_a_stop_at_any_step_the_same_command_finishes_the_job(release, tmp_path, number):
    import_dataset(release, tmp_path / "calm")
    for step in itertools.count():
        folder = tmp_path / f"stopped{step}"
        if in_child(lambda: import_dataset(release, folder), signal_at(step, number, folder)) == "finished":  # noqa: B023
            break
        import_dataset(release, folder)
        assert Project(folder).samples() == Project(tmp_path / "calm").samples()
        assert len(list(folder.glob("imports/*/*"))) == 1
    assert step > 8


def test_ctrl_c_while_hdf5_writes_is_a_plain_interruption(release, tmp_path, monkeypatch):
    write_bytes = _Disk.write

    def interrupted(disk, data):
        signal.raise_signal(signal.SIGINT)
        return write_bytes(disk, data)

    monkeypatch.setattr(_Disk, "write", interrupted)
    prepare = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    assert in_child(lambda: import_dataset(release, tmp_path / "p"), prepare) == "interrupted"
    assert not Project(tmp_path / "p").imports()
