"""`remove`: taking a recording or an imported dataset out of a project."""

import logging
from os import PathLike
from pathlib import Path

from annotate.project import Project
from annotate.project.decisions import Ledger
from annotate.project.samples import rows_of, write_rows
from ncars_tools.errors import ProjectError

logger = logging.getLogger(__name__)


def remove(project: Project | str | PathLike[str], name: str | PathLike[str]) -> int:
    """Take a recording or an imported dataset out of a project, and return the number of samples that go with it.

    Its verdicts and its split apply again if it is labelled or imported again. The project's copy of its events is
    deleted, unless the file that it came from is gone.

    Args:
        project: An open project, or its folder.
        name: The name that `ncars status` shows, or the path that it was added from.
    """
    project = project if isinstance(project, Project) else Project(project)
    with project.exclusive("remove it again"):
        entries = {each.name: each for each in project.entries() if each.stage != "removed"}
        sources = {each.name: each.source for each in entries.values()}
        sources |= {each.name: each.source for each in project.imports().values()}
        by_source = {source: each for each, source in sources.items()}
        found = str(name) if str(name) in sources else by_source.get(str(Path(name).resolve()))
        if found is None:
            raise ProjectError(f"{project.folder} has no recording named {name}. It has: {', '.join(sources)}.")
        is_last_copy = not Path(sources[found]).exists()

        with project.transaction():
            rows = [row._replace(current=False) for row in rows_of(project, found) if row.current]
            write_rows(project, rows)
            if entry := entries.get(found):
                folders = entry.recording.run.folders if entry.recording else set()
                project.save_entry(entry._replace(stage="removed", recording=entry.recording if is_last_copy else None))
            else:
                folders = {project.imports()[found].folder}
                project.save_import(project.imports()[found], removed=True)
        if not is_last_copy:
            project.discard_folders(folders)
        elif folders:
            kept = ", ".join(str(project.folder / folder) for folder in sorted(folders))
            logger.info("%s is gone, so the project's copy is not deleted: %s.", sources[found], kept)
        if any(found in each.details.get("repeats_us", ()) for each in project.recordings()):
            from annotate.labelling.run import commit, freed_stretches

            commit(Ledger(project), freed_stretches(project, project.recordings(), [], None))
        if (project.fact("lending") or {}).get("lenders"):
            from annotate.labelling.lending import lend_backgrounds

            lend_backgrounds(Ledger(project))
    return len(rows)
