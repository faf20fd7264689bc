"""An environment as the text of its folder's files."""

import json
import posixpath
import re

from envbuild.folder.config import Config
from envbuild.folder.environment import Environment
from envbuild.folder.lock import CPU_LOCK, DEV_DOCKERFILE, DEV_LOCK, README, dev_image_name, fingerprint
from envbuild.folder.recipe import XLA_VARIABLES
from envbuild.matrix.catalogue import Matrix
from envbuild.render.context import context_files
from envbuild.render.lockfiles import lock_files
from envbuild.render.running import launch_of, starting_files
from envbuild.render.scripts import scripts
from envbuild.render.smoke_config import expected_in_image
from envbuild.render.templates import Templates

GIT_ATTRIBUTES = """\
# Line endings matter to the shell, to make and to the image's hash.
* text=auto eol=lf
# GitHub and GitLab fold these in a diff, and leave them out of the project's languages.
*.lock linguist-generated gitlab-generated
image/** linguist-generated gitlab-generated
run/** linguist-generated gitlab-generated
smoke/** linguist-generated gitlab-generated
"""
_CONTEXT_ATTRIBUTES = """\
context/** linguist-generated gitlab-generated
Dockerfile.dockerignore linguist-generated gitlab-generated
"""
_EXTENDED = ("PATH", "LD_LIBRARY_PATH")  # without the image's own, it finds neither Python nor the driver


def render(
    environment: Environment, templates: Templates, matrix: Matrix, config: Config
) -> tuple[dict[str, str], str]:
    """The files, and the image's name, whose tag changes whenever they do. One lists the source that it keeps."""
    plan = environment.plan
    files, layers, late = lock_files(environment, matrix)
    files |= scripts(environment, templates.copied)
    locks = fingerprint("".join(text for name, text in sorted(files.items()) if name.endswith(".lock")))
    expected = expected_in_image([plan.stack, *environment.others], plan.wanted.gpus, locks, matrix)
    if environment.workspace:
        expected = expected._replace(entries=environment.workspace.entries)
    files["smoke/expected.json"] = json.dumps(expected.as_json(), indent=1) + "\n"
    title = f"{plan.stack}, Python {plan.python}, for {' and '.join(map(str, plan.wanted.gpus))}."
    values = {"title": title, "env": environment, "prefix": environment.context.folder, "python": plan.python}
    files["Dockerfile"] = templates.render(
        "Dockerfile",
        **values,
        layers=layers,
        late=late,
        gigabytes=matrix.extensions.rules.gigabytes if environment.sources.editable_cuda else 0,
        workspace_paths=_editable_paths(environment),
        variables=image_variables(environment),
        labels=_labels(environment, title),
    )
    if environment.context.manifest:
        files |= context_files(environment.context.manifest, files)
    name = "-".join(["envbuild", plan.stack.framework.name, *(gpu.slug for gpu in plan.wanted.gpus[:3])])
    image = re.sub(r"[^a-z0-9]+", "-", name).strip("-") + ":" + fingerprint(json.dumps(sorted(files.items())))[7:19]
    launch = launch_of(environment, title, image, config, matrix)
    if environment.cpu_lock:
        files[CPU_LOCK] = environment.cpu_lock
    if environment.dev_lock:
        files[DEV_LOCK] = environment.dev_lock
        files[DEV_DOCKERFILE] = templates.render(DEV_DOCKERFILE, image=image)
        launch = launch._replace(dev_image=dev_image_name(image, fingerprint(environment.dev_lock)))
    files |= starting_files(launch, templates, config.with_files)
    files[README] = templates.render("README.md", title=title, nested=config.member, context=environment.context)
    attributes = GIT_ATTRIBUTES + (_CONTEXT_ATTRIBUTES if environment.context.manifest else "")
    return files | {".gitattributes": attributes}, image


def _editable_paths(environment: Environment) -> list[str]:
    editable = environment.workspace.editable if environment.workspace else ()
    return [posixpath.normpath(f"/workspace/{local.path}") for local in editable]


def image_variables(environment: Environment) -> list[tuple[str, str, bool]]:
    """Each name and value, and whether the value goes in front of what the image already has."""
    variables: dict[str, str] = {}
    if any(stack.framework.traits.needs_ptxas for stack in (environment.plan.stack, *environment.others)):
        variables |= XLA_VARIABLES
    if environment.sources.nvcc_stays:
        variables["TORCH_CUDA_ARCH_LIST"] = dict(environment.sources.variables)["TORCH_CUDA_ARCH_LIST"]
    variables |= dict(environment.plan.wanted.request.env)
    roots = [posixpath.normpath(f"/workspace/{root}") for root in environment.import_roots]
    for name in (*_EXTENDED, "PYTHONPATH"):
        folders = [part for part in variables.pop(name, "").split(":") if part not in ("", f"${name}", f"${{{name}}}")]
        if name == "PYTHONPATH":
            folders += roots
        if folders:
            variables[name] = ":".join(folders)
    return [(name, value, name in _EXTENDED) for name, value in variables.items()]


def _labels(environment: Environment, title: str) -> list[tuple[str, str]]:
    plan = environment.plan.summary()
    labels = {
        "org.opencontainers.image.description": title,
        "org.opencontainers.image.base.name": environment.base.image,
        "org.opencontainers.image.base.digest": environment.base.digest,
    }
    for key in ("framework", "version", "cuda", "cudnn", "python", "min_driver"):
        labels[f"envbuild.{key}"] = getattr(plan, key)
    labels["envbuild.gpus"] = ",".join(gpu.capability for gpu in plan.gpus)
    return [(key, value) for key, value in labels.items() if value]
