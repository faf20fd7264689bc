"""`make` for a folder as a whole: its request, each of its environments, and one write.

What only some options need is imported where it is used, since loading it would delay uv.
"""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.decisions import package_of
from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding, ranked
from envbuild.core.text import decode
from envbuild.folder.config import Config
from envbuild.folder.lock import Lock
from envbuild.folder.members import member_requests, require_own_request
from envbuild.folder.options import config_for
from envbuild.folder.previous import read_previous
from envbuild.folder.update import Contents, write_folder
from envbuild.matrix.catalogue import Matrix
from envbuild.render.templates import load_templates
from envbuild.stack.request import Request
from envbuild.workflows.make_environment import Made, MakeOptions, make_environment
from envbuild.world.files import MAX_BYTES, relative_to_folder, to_folder


class MadeFolder(NamedTuple):
    folder: Path
    findings: list[Finding]
    environments: dict[str, Made]  # by subfolder; the key is empty for a folder that is one environment
    is_dry_run: bool = False

    def fields(self) -> dict[str, Any]:
        """The fields of the JSON result, beside the findings."""
        fields: dict[str, Any] = {"folder": str(self.folder), "plan": None}
        if "" in self.environments:
            fields |= self.environments[""].fields()
        elif self.environments:
            fields["environments"] = {name: made.fields() for name, made in self.environments.items()}
        return fields


def with_paths_from(folder: Path, typed: Request) -> Request:
    """People name paths from the current folder, and a request holds them from its own."""
    entries = [_find_entry(path, typed.project) for path in typed.entry]
    return typed._replace(
        requirements=tuple(to_folder(folder, path) for path in typed.requirements),
        checks=tuple(to_folder(folder, path) for path in typed.checks),
        entry=tuple(relative_to_folder(folder, path) for path in entries),
        editable=tuple(relative_to_folder(folder, path) for path in typed.editable),
        project=typed.project and relative_to_folder(folder, typed.project),
    )


def _find_entry(path: str, project: str) -> Path:
    return Path(path) if os.path.exists(path) else Path(project, path)


def capture(source: str, matrix: Matrix) -> tuple[str, ...]:
    """`source` is a path, or a dash for standard input."""
    from envbuild.projects.capture import capture_path, capture_text

    if source == "-":
        return capture_text(decode(sys.stdin.buffer.read(MAX_BYTES)), "Standard input", matrix)
    return capture_path(Path(source), matrix)


def make(given: Request, folder: Path, matrix: Matrix, options: MakeOptions) -> MadeFolder:
    """`given` holds the options. Its paths are relative to the folder."""
    config, notes = config_for(given, folder, options.force, whole=options.mend)
    config = config.also_with(options.with_files)
    options = options._replace(command_is_typed=bool(given.command))
    if options.locked:
        from envbuild.workflows.locked import check_locked

        return MadeFolder(folder, check_locked(config, folder, matrix, options), {})
    require_own_request(folder)
    if config.matrix:
        return _make_several(config, folder, matrix, options)
    _require_locked(options, [folder])
    made = make_environment(config, folder, matrix, options)
    if made.plan:
        made = made._replace(plan=made.plan._replace(notes=(*made.plan.notes, *notes)))
    if made.contents and not options.dry_run:
        write_folder(folder, {"": made.contents}, options.force)
    return MadeFolder(folder, made.findings, {"": made}, options.dry_run)


def _make_several(config: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> MadeFolder:
    """Make each environment of a [matrix]. All are written, or none."""
    from envbuild.render.pipelines import group_files

    requests = member_requests(config)
    _require_locked(options, [folder / name for name in requests])
    environments, contents, findings = {}, {}, []
    for name, request in requests.items():
        made = make_environment(config.for_member(request), folder / name, matrix, options)
        environments[name] = made
        findings += [finding._replace(message=f"{name}: {finding.message}") for finding in made.findings]
        if made.contents:
            contents[name] = made.contents
    if len(contents) < len(environments):
        unwritten = {name: made._replace(image="", moved=()) for name, made in environments.items()}
        return MadeFolder(folder, ranked(findings), unwritten)
    files = group_files({name: member.lock for name, member in contents.items()}, load_templates())
    contents[""] = Contents(files, config, Lock(config.request, {}, environments=tuple(environments)))
    if not options.dry_run:
        write_folder(folder, contents, options.force)
    return MadeFolder(folder, ranked(findings), environments, options.dry_run)


def _require_locked(options: MakeOptions, folders: list[Path]) -> None:
    if not options.upgrade_packages:
        return
    locked: set[str] = set()
    for folder in folders:
        previous = read_previous(folder, options.force)
        locked.update(previous.pins, previous.dev)
        if previous.lock:
            locked.update(map(package_of, previous.lock.request.conda))
    absent = [name for name in options.upgrade_packages if canonicalize_name(name) not in locked]
    if locked and absent:
        raise BadInput(f"{', '.join(absent)} is not in the lock.", "requirements.lock lists what can be upgraded.")
