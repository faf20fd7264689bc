"""How a folder's own files start a container: the Makefile's options, compose.yaml and devcontainer.json."""

import json
import posixpath
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.config import WITH_FILES, Config
from envbuild.folder.environment import Context, Environment
from envbuild.folder.job_variables import job_variables
from envbuild.folder.run_settings import (
    GRACE_SECONDS,
    HOME,
    HOME_VOLUME,
    INFINIBAND,
    SHARED_MEMORY,
    WORKSPACE,
    Mount,
    RunSettings,
)
from envbuild.folder.shadows import caches_in_container, looks_like_a_file, shadowed
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import PACKAGE
from envbuild.render.templates import Templates, make_word
from envbuild.suite.trial.records import COPIES

_SCRIPTS = ("init.py", "trial.sh", "person.sh", "stale.sh")
# Sources that only the Makefile's shell knows. No path in [run] starts with a control character.
_PROJECT, _LASTING_HOME = "\0project", "\0home"
_IN_THE_RECIPE = {_PROJECT: '"$project"', _LASTING_HOME: '"$cache/home"'}
_WRITTEN = "Written by envbuild from envbuild.toml: edit that file and run `make lock`."


class Launch(NamedTuple):
    """Paths are from the environment's folder."""

    title: str
    image: str
    platform: str
    context: Context = Context()
    project: str = ".."
    has_entries: bool = False  # scripts of the project that the smoke suite imports
    nested: bool = False  # it is one environment of several
    settings: RunSettings = RunSettings()  # with the matrix's variables and names among them
    certificates: tuple[str, ...] = ()
    rdma: bool = False
    command: tuple[str, ...] = ()  # the training that `make smoke` tries
    caches: tuple[str, ...] = ()  # in the container
    dev_image: str = ""

    @property
    def names(self) -> list[str]:
        """The passed variables, for files that cannot match patterns."""
        given = dict(self.settings.variables)
        return [name for name in dict.fromkeys(self.settings.passed) if "*" not in name and name not in given]

    @property
    def gpu_ids(self) -> list[str]:
        """Empty for all, and for none."""
        listed = self.settings.gpus.removeprefix("cdi:")
        return [] if listed in ("", "all", "none") else listed.split(",")


def launch_of(environment: Environment, title: str, image: str, config: Config, matrix: Matrix) -> Launch:
    request = environment.plan.wanted.request
    settings = config.run
    usual = job_variables(request, environment.pins, matrix, HOME)
    variables = {name: value for name, value in usual.items() if name not in settings.passed} | dict(settings.variables)
    settings = settings._replace(passed=(*matrix.running.passed, *settings.passed), variables=tuple(variables.items()))
    return Launch(
        title,
        image,
        environment.plan.wanted.platform.oci,
        context=environment.context,
        project="../.." if config.member else environment.project_root,
        has_entries=bool(request.entry),
        nested=config.member,
        settings=settings,
        certificates=matrix.running.certificates,
        rdma=request.rdma,
        command=request.command,
        caches=caches_in_container(dict(request.env) | variables, matrix) if request.command else (),
    )


def starting_files(launch: Launch, templates: Templates, wanted: tuple[str, ...]) -> dict[str, str]:
    """The Makefile with the scripts that it uses, and whichever of the others are wanted."""
    files = {f"run/{name}": (PACKAGE / "runners/scripts" / name).read_text(encoding="utf-8") for name in _SCRIPTS}
    files["Makefile"] = templates.render(
        "Makefile",
        launch=launch,
        options=_recipe_options(launch.settings),
        trial=_trial_options(launch) if launch.command else None,
        grace=GRACE_SECONDS,
        shared_memory=SHARED_MEMORY,
    )
    if launch.command:
        files["run/command.json"] = json.dumps(launch.command) + "\n"
    if "compose" in wanted:
        files[WITH_FILES["compose"]] = _compose(launch)
    if "devcontainer" in wanted:
        files[WITH_FILES["devcontainer"]] = _devcontainer(launch)
    return files


class _TrialOptions(NamedTuple):
    options: list[str]
    caches: str  # the folders to make first, as shell words


def _trial_options(launch: Launch) -> _TrialOptions:
    usual = [Mount(_PROJECT, WORKSPACE), Mount(_LASTING_HOME, HOME)]
    mounts = {mount.target: mount for mount in (*usual, *launch.settings.mounts)}
    in_home = [cache for cache in launch.caches if cache.startswith(f"{HOME}/") and mounts[HOME] in usual]
    shadows = shadowed(list(mounts.values()), [*in_home, *set(launch.caches).intersection(mounts)], looks_like_a_file)
    variables = (*launch.settings.variables, (COPIES, shadows.copies))
    options = _recipe_options(launch.settings._replace(mounts=tuple(shadows.mounts), ports=(), variables=variables))
    options += [f"--tmpfs {make_word(folder)}:$(in_memory)" for folder in shadows.in_memory]
    return _TrialOptions(options, " ".join(make_word("." + cache.removeprefix(HOME)) for cache in in_home))


def _recipe_options(settings: RunSettings) -> list[str]:
    """The engine's options for what [run] asks, as the text of a Makefile's recipe."""
    options = [f"--mount {_shell_mount(mount)}" for mount in settings.mounts]
    options += [f"--publish {port}" for port in settings.ports]
    options += [f"--env {shlex.quote(f'{name}={value}')}" for name, value in settings.variables]
    options += _limits(settings)
    return [option.replace("$", "$$") for option in options]


def _limits(settings: RunSettings) -> list[str]:
    limits = {"cpus": settings.cpus, "memory": settings.memory, "network": settings.network}
    return [f"--{name}={value}" for name, value in limits.items() if value]


def _anchored(mount: Mount, home: str, folder: str) -> tuple[str, str]:
    """The source as what stands for its starting point, and the rest of it."""
    if mount.volume or mount.source.startswith("/"):
        return "", mount.source
    if mount.source == "~" or mount.source.startswith("~/"):
        return home, mount.source[1:]
    return folder, f"/{mount.source}"


def _shell_mount(mount: Mount) -> str:
    """Every field is in CSV's quotes, since $PWD may hold a comma."""
    start, rest = _anchored(mount, '"$HOME"', '"$PWD"')
    for name, variable in _IN_THE_RECIPE.items():
        if mount.source.startswith(name):
            start, rest = variable, mount.source.removeprefix(name)
    before = f'type={"volume" if mount.volume else "bind"},"source='
    after = '{}","destination={}"'.format(*(text.replace('"', '""') for text in (rest, mount.target)))
    if mount.read_only:
        after += ",ro"
    return shlex.quote(before) + start + shlex.quote(after)


def _mounts(launch: Launch) -> list[Mount]:
    usual = [Mount(launch.project, WORKSPACE), Mount(HOME_VOLUME, HOME, volume=True)]
    return list({mount.target: mount for mount in (*usual, *launch.settings.mounts)}.values())


def _compose(launch: Launch) -> str:
    import yaml  # which `make` otherwise needs only for a conda file

    settings = launch.settings
    dockerfile = posixpath.join(launch.context.folder, "Dockerfile")  # it is looked for from the context
    variables: dict[str, str | None] = {name: _compose_text(value) for name, value in settings.variables}
    service: dict[str, Any] = {
        "image": launch.image,
        "build": {"context": launch.context.path, "dockerfile": _compose_text(dockerfile)},
        "platform": launch.platform,
        "init": True,
        "stdin_open": True,
        "tty": True,
        "stop_grace_period": f"{GRACE_SECONDS}s",
        "user": "${UID:-1000}:${GID:-1000}",
        "shm_size": settings.shm_size or SHARED_MEMORY,
        "volumes": [_compose_volume(mount) for mount in _mounts(launch)],
        "environment": variables | dict.fromkeys(launch.names),
    }
    if not launch.context.is_listed:
        del service["build"]
        service["pull_policy"] = "never"
    if settings.gpus == "none":
        service["environment"]["NVIDIA_VISIBLE_DEVICES"] = "void"
    else:
        which: Mapping[str, object] = {"device_ids": launch.gpu_ids} if launch.gpu_ids else {"count": "all"}
        device = {"driver": "nvidia", **which, "capabilities": ["gpu"]}
        service["deploy"] = {"resources": {"reservations": {"devices": [device]}}}
        service["ulimits"] = {"memlock": -1}
    optional = {
        "ports": [str(port) for port in settings.ports],
        "cpus": settings.cpus,
        "mem_limit": settings.memory,
        "network_mode": settings.network,
    }
    service |= {key: value for key, value in optional.items() if value}
    if launch.rdma:
        service |= {"devices": [INFINIBAND], "cap_add": ["IPC_LOCK"]}
    document: dict[str, Any] = {"services": {"train": service}}
    volumes = {mount.source: {"name": mount.source} for mount in _mounts(launch) if mount.volume}
    if volumes:
        document["volumes"] = volumes
    usage = "UID and GID, in the environment or in .env, say who owns what it writes: docker compose run --rm train"
    if not launch.context.is_listed:
        usage = f"Run `make build` first, which sends only the project's source to the build.\n# {usage}"
    return f"# {_WRITTEN}\n# {usage}\n" + yaml.safe_dump(document, sort_keys=False, width=120, allow_unicode=True)


def _compose_text(text: str) -> str:
    return text.replace("$", "$$")


def _compose_volume(mount: Mount) -> dict[str, object]:
    start, rest = _anchored(mount, "~", ".")
    volume: dict[str, object] = {
        "type": "volume" if mount.volume else "bind",
        "source": start + _compose_text(rest),
        "target": _compose_text(mount.target),
    }
    if mount.read_only:
        volume["read_only"] = True
    return volume


def _devcontainer(launch: Launch) -> str:
    """hostRequirements hands over a GPU only where Docker lists an nvidia runtime, so runArgs asks for it."""
    settings = launch.settings
    arguments = [f"--shm-size={settings.shm_size or SHARED_MEMORY}", *_limits(settings)]
    if settings.gpus == "none":
        arguments.append("--env=NVIDIA_VISIBLE_DEVICES=void")
    else:
        devices = f'"device={",".join(launch.gpu_ids)}"' if launch.gpu_ids else "all"
        arguments += ["--gpus", devices, "--ulimit=memlock=-1:-1"]
    if launch.rdma:
        arguments += [f"--device={INFINIBAND}", "--cap-add=IPC_LOCK"]
    arguments += [f"--publish={port}" for port in settings.ports]
    arguments += [f"--env={name}" for name in launch.names]
    mounts = {mount.target: _devcontainer_mount(mount) for mount in _mounts(launch)}
    image: dict[str, object] = {
        "build": {"dockerfile": "../Dockerfile", "context": posixpath.normpath(f"../{launch.context.path}")}
    }
    if launch.dev_image or not launch.context.is_listed:
        build = ["make", "-C", "${localWorkspaceFolder}", "dev" if launch.dev_image else "build"]
        image = {"initializeCommand": build, "image": launch.dev_image or launch.image}
    document = {
        "name": launch.title,
        **image,
        "workspaceMount": mounts.pop(WORKSPACE),
        "workspaceFolder": WORKSPACE,
        "mounts": list(mounts.values()),
        "remoteUser": "dev",
        "init": True,
        "hostRequirements": {"gpu": settings.gpus != "none"},
        "runArgs": arguments,
        "containerEnv": {name: _devcontainer_text(value) for name, value in settings.variables},
        "customizations": {"vscode": {"settings": {"python.defaultInterpreterPath": "/opt/venv/bin/python"}}},
    }
    return json.dumps(document, indent=2) + "\n"


def _devcontainer_text(text: str) -> str:
    if "${" in text:
        raise BadInput(f"devcontainer.json would expand the ${{ in {text!r}, and has no escape.", "Change it in [run].")
    return text


def _devcontainer_mount(mount: Mount) -> str:
    start, rest = _anchored(mount, "${localEnv:HOME}", "${localWorkspaceFolder}")
    return mount._replace(source=start + _devcontainer_text(rest), target=_devcontainer_text(mount.target)).option()
