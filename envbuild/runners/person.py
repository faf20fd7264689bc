"""What a container gets of the person who starts it: their files, their name, their variables and a lasting home."""

import os
import posixpath
import shlex
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.folder.run_settings import HOME, Mount
from envbuild.runners.job import SCRIPTS, Job, cache_folder
from envbuild.world.files import read_text, write_text, writing
from envbuild.world.settings import read_settings

TOOLS = "/opt/envbuild-run"
_BUNDLE = "/opt/envbuild-ca.pem"


def passed_variables(job: Job) -> list[str]:
    """The names that the job asks for and gives no value, where they are set here."""
    names = set(os.environ) - set(dict(job.settings.variables))
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in job.settings.passed))


def with_files_of_this_machine(job: Job) -> Job:
    """The job with its lasting home and the CA bundle among its mounts."""
    mounts = job.mounts
    variables = job.settings.variables
    if job.training and not any(mount.target == HOME for mount in mounts):
        home = cache_folder() / "home"
        with writing(home):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)  # a login made inside is saved there
        mounts.insert(0, Mount(str(home), HOME))
    bundle = job.certificates and read_settings().ca_bundle
    if bundle:
        mounts.append(Mount(os.path.realpath(bundle), _BUNDLE, read_only=True))
        variables = (*((name, _BUNDLE) for name in job.certificates), *variables)
    return job._replace(settings=job.settings._replace(mounts=tuple(mounts), variables=variables))


def has_cache(folder: str) -> bool:
    """One in the lasting home is made. In a folder of the person's own, a trial makes nothing."""
    if Path(folder).is_relative_to(cache_folder()):
        with writing(Path(folder)):
            os.makedirs(folder, exist_ok=True)
    return os.path.isdir(folder)


def make_mount_points(mounts: list[Mount]) -> None:
    """One mount within another needs a place there. An engine would make it too, but as root."""
    for inner in mounts:
        for outer in mounts:
            if outer.volume or outer.read_only or not inner.target.startswith(outer.target + "/"):
                continue
            point = Path(outer.source, posixpath.relpath(inner.target, outer.target))
            if os.path.lexists(point):
                continue
            with writing(point):
                if not inner.volume and os.path.isfile(inner.source):
                    point.parent.mkdir(parents=True, exist_ok=True)
                    point.touch()
                else:
                    point.mkdir(parents=True)


def require_sources(job: Job) -> None:
    for mount in job.mounts:
        if not mount.volume and not os.path.exists(mount.source):
            raise BadInput(f"{mount.source} does not exist, so it cannot be mounted.", "Make it, or correct the mount.")


def refuse_volumes(job: Job, runner: str) -> None:
    for mount in job.mounts:
        if mount.volume:
            raise BadInput(f"{runner} has no volumes, so it cannot mount {mount.source}.", "Mount a path instead.")


def user_name() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # this process has no name either
        return "dev"


def identity_options(rootless: str, as_person: bool, devices: Sequence[Path]) -> list[str]:
    """From scripts/person.sh, which says what the arguments mean."""
    folder = str(_own_folder()) if as_person else ""
    command = ["sh", str(SCRIPTS / "person.sh"), rootless, folder, *map(str, devices)]
    return shlex.split(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def mount_starters() -> Mount:
    """The scripts that start the command. They are copied, since an engine may not see where envbuild is installed."""
    folder = _own_folder()
    for name in ("init.py", "trial.sh"):
        text = (SCRIPTS / name).read_text(encoding="utf-8")
        if read_text(folder / name) != text:
            write_text(folder / name, text)
    return Mount(str(folder), TOOLS, read_only=True)


def _own_folder() -> Path:
    return cache_folder() / f"user-{os.getuid()}"
