"""What a container gets of the person who starts it: their files, their name, their variables and a lasting home."""

import os
import posixpath
from fnmatch import fnmatchcase
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.folder.run_settings import HOME, Mount
from envbuild.runners.job import SCRIPTS, Job, cache_folder
from envbuild.world.files import write_text, writing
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


def identity_mounts(uid: int, gid: int) -> list[Mount]:
    """A passwd and a group file that know this user, and the scripts that start the command."""
    name = user_name()
    users = {0: f"root:x:0:0::{HOME}:/bin/bash", 65534: "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin"}
    users.setdefault(uid, f"{name}:x:{uid}:{gid}::{HOME}:/bin/bash")
    groups = {0: "root:x:0:", 65534: "nogroup:x:65534:"}
    groups.setdefault(gid, f"{name}:x:{gid}:")
    for other in other_groups():
        groups.setdefault(other, f"group{other}:x:{other}:")
    files = {"passwd": "\n".join(users.values()) + "\n", "group": "\n".join(groups.values()) + "\n"}
    for script in ("init.py", "trial.sh"):
        files[script] = (SCRIPTS / script).read_text(encoding="utf-8")

    folder = cache_folder() / f"user-{uid}"
    for file, text in files.items():
        if not (folder / file).is_file() or (folder / file).read_text(encoding="utf-8") != text:
            write_text(folder / file, text)
    return [
        Mount(str(folder), TOOLS, read_only=True),
        Mount(str(folder / "passwd"), "/etc/passwd", read_only=True),
        Mount(str(folder / "group"), "/etc/group", read_only=True),
    ]


def other_groups() -> list[int]:
    """A shared dataset is often readable through one of these."""
    return sorted(set(os.getgroups()) - {os.getgid()})
