"""envbuild.lock: what was chosen, and a hash of everything that it was chosen from and written to."""

import hashlib
import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import tomli
import tomli_w

from envbuild import __version__
from envbuild.core.decisions import Decision, Source
from envbuild.core.errors import BadInput
from envbuild.core.locked_plan import LockedPlan
from envbuild.folder.basis import Basis
from envbuild.folder.config import WITH_FILES, request_from, request_table
from envbuild.folder.demands import Demands
from envbuild.folder.recipe import Recipe
from envbuild.stack.request import Request

LOCK = "envbuild.lock"
README = "README.md"
CPU_LOCK, DEV_LOCK = WITH_FILES["cpu"], WITH_FILES["dev"]
DEV_DOCKERFILE = "Dockerfile.dev"
FORMAT = 1


class Lock(NamedTuple):
    request: Request
    files: dict[str, str]
    inputs: dict[str, str] = {}  # noqa: RUF012
    plan: LockedPlan = LockedPlan()
    image: str = ""
    context: str = "."  # of the build, from the folder
    base_image: str = ""
    base_digest: str = ""
    system_date: str = ""
    system_packages: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()  # the subfolders, if envbuild.toml names several
    recipe: Recipe | None = None  # the first release wrote none
    basis: Basis | None = None
    demands: Demands = Demands()

    @property
    def dev_image(self) -> str:
        if DEV_LOCK not in self.files:
            raise BadInput("The folder has no development tools.", "Lock them with `envbuild make --with dev`.")
        return dev_image_name(self.image, self.files[DEV_LOCK])


def dev_image_name(image: str, lock_fingerprint: str) -> str:
    return f"{image}-dev-{lock_fingerprint[7:15]}"


def fingerprint(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def format_lock(lock: Lock) -> str:
    plan = None if lock.environments else _plan_table(lock.plan)
    table = {
        "format": FORMAT,
        "written_by": f"envbuild {__version__}",
        "environments": lock.environments,
        "request": request_table(lock.request),
        "plan": plan,
        "image": lock.image and {"name": lock.image, "context": lock.context},
        "base": lock.base_image and {"image": lock.base_image, "digest": lock.base_digest},
        "system": lock.system_date and {"date": lock.system_date, "packages": lock.system_packages},
        "install": lock.recipe and lock.recipe.as_table(),
        "decision": [decision.as_json() for decision in lock.request.decisions],
        "demands": lock.demands.as_table(),
        "basis": lock.basis and lock.basis.as_table(),
        "inputs": lock.inputs,
        "files": lock.files,
    }
    filled = {key: value for key, value in table.items() if value}
    return "# Written by envbuild. Do not edit.\n" + tomli_w.dumps(filled)


def _plan_table(plan: LockedPlan) -> dict[str, Any]:
    """The releases that were passed over change with the matrix, and the decisions have a table of their own."""
    left_out = ("passed_over", "inferred")
    return {key: value for key, value in plan.as_json().items() if value is not None and key not in left_out}


def parse_lock(text: str, where: str) -> Lock:
    try:
        table = tomli.loads(text)
        if table["format"] > FORMAT:
            message = f"{where} is of format {table['format']}, which is newer than this envbuild."
            raise BadInput(message, "Upgrade envbuild.")
        if _is_sound(lock := _lock_from(table, where)):
            return lock
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    what = "holds an unresolved merge conflict" if re.search("^<{7} ", text, re.M) else "is damaged"
    fix = "Restore it from version control, or write it anew with `envbuild make --force`."
    raise BadInput(f"{where} {what}.", fix)


def _lock_from(table: dict[str, Any], where: str) -> Lock:
    image, base, system = (table.get(key, {}) for key in ("image", "base", "system"))
    decisions = tuple(map(_decision_from, table.get("decision", ())))
    request = request_from(table.get("request", {}), where)._replace(decisions=decisions)
    plan = LockedPlan() if table.get("environments") else LockedPlan.from_table(table["plan"])
    recipe = Recipe.from_table(table["install"]) if "install" in table else None
    basis = Basis(**table["basis"]) if "basis" in table else None
    return Lock(
        request,
        files=dict(table["files"]),
        inputs=dict(table.get("inputs", {})),
        plan=plan,
        image=image.get("name", ""),
        context=image.get("context", "."),
        base_image=base.get("image", ""),
        base_digest=base.get("digest", ""),
        system_date=system.get("date", ""),
        system_packages=tuple(system.get("packages", ())),
        environments=tuple(table.get("environments", ())),
        recipe=recipe,
        basis=basis,
        demands=Demands.from_table(table.get("demands", {})),
    )


def _decision_from(row: dict[str, Any]) -> Decision:
    return Decision(str(row["key"]), str(row["value"]), str(row["reason"]), Source(row["source"]))


def _is_sound(lock: Lock) -> bool:
    """Its names are written to and deleted, and its values go into the next Dockerfile and onto command lines."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in (*lock.files, *lock.environments)]
    if any(path.is_absolute() or ".." in path.parts or not path.parts for path in paths):
        return False
    if lock.environments:
        return True
    plan = lock.plan
    forms = [
        (r"[a-z0-9][\w-]*:\w+", lock.image),
        (r"\.|\.\.(/\.\.)*", lock.context),
        (r"(sha256:[0-9a-f]{64})?", lock.base_digest),
        (r"\d{8}T\d{6}Z", lock.system_date),
        (r"linux/\w+", plan.platform),
        (r"[\w-]+", plan.framework),
    ]
    forms += [(r"\d+(\.\w+)*", number) for number in (plan.version, plan.cuda, plan.python)]
    forms += [(r"\d+\.\d", gpu.capability) for gpu in plan.gpus]
    forms += [(r".+", gpu.name) for gpu in plan.gpus]
    if lock.recipe:
        forms += [(r"[A-Za-z_]\w*", name) for name, _ in lock.recipe.variables]
    return bool(plan.gpus) and all(re.fullmatch(form, value, re.ASCII) for form, value in forms)
