"""Check the table of names against the truth: install the releases on both sides of a change, and look the name up.

The seed orders the packages. From each in turn it draws one step between two releases, in proportion to the number of
changes there, and then that step's changes, with removals and additions taking turns. A step that cannot be installed,
or a change that cannot be looked up because a module does not import, is counted and replaced by the next in the order.
"""

import argparse
import datetime
import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import shipped
from envbuild.matrix.name_table import HAS, LACKS, NameTable, split_key
from envbuild.measure.names.sources import release_files
from envbuild.resolve.uv import Uv
from envbuild.world.index import Index
from envbuild.world.settings import read_settings
from tools.pythons import find_python

PER_STEP, SPARE = 10, 30
# From each day on: a Python of that time, and one torch for all that need some torch, which saves downloads.
ERAS = (
    ("2000-01-01", "3.6", ""),
    ("2019-01-01", "3.7", ""),
    ("2020-02-01", "3.7", "torch==1.4.0"),
    ("2021-04-01", "3.8", "torch==1.8.1"),
    ("2022-09-01", "3.9", "torch==1.12.1"),
    ("2024-01-01", "3.10", "torch==2.1.2"),
    ("2025-07-01", "3.11", "torch==2.7.1"),
    ("2026-01-01", "3.12", "torch==2.7.1"),
)
# What a package needs for its modules to import, and does not require.
BESIDE = {
    "transformers": ["torch"],
    "diffusers": ["torch", "transformers"],
    "jax": ["jaxlib"],
    "flax": ["jaxlib"],
    "keras": ["tensorflow"],
}


class Change(NamedTuple):
    path: str
    keyword: str
    is_removal: bool


class Step(NamedTuple):
    package: str
    before: str
    after: str
    changes: list[Change]


def draw_step(package: str, table: NameTable, chance: random.Random) -> Step | None:
    by_place: dict[int, list[Change]] = defaultdict(list)
    for owner, key, states in table.rows():
        name, keyword = split_key(key)
        path = f"{owner}.{name}".lstrip(".")
        above = table.states(path if keyword else owner)
        for match in re.finditer(r"(?=\+-|-\+)", states):
            if LACKS not in above[match.start() : match.start() + 2]:
                by_place[match.start()].append(Change(path, keyword, states[match.start()] == HAS))
    places = sorted(place for place, changes in by_place.items() if len(changes) >= PER_STEP)
    if not places:
        return None
    (place,) = chance.choices(places, [len(by_place[place]) for place in places])
    changes = chance.sample(by_place[place], len(by_place[place]))
    removals = [change for change in changes if change.is_removal]
    additions = [change for change in changes if not change.is_removal]
    in_turns = list(filter(None, chain.from_iterable(zip_longest(removals, additions))))
    return Step(package, table.releases[place], table.releases[place + 1], in_turns[: PER_STEP + SPARE])


def look_up(step: Step, release: str, uploaded: str, scratch: Path) -> list[str] | None:
    """What a real installation has, in the words of tools/look_up_names.py. None if it cannot be installed."""
    day = (datetime.date.fromisoformat(uploaded[:10]) + datetime.timedelta(days=7)).isoformat()
    _, python, torch = next(era for era in reversed(ERAS) if era[0] <= day)
    venv = scratch / f"venv{python}"
    uv = [find_uv_bin(), "--quiet", "--system-certs"]
    if not venv.exists():
        subprocess.run([*uv, "venv", "--python", find_python(python, scratch.parent), venv], check=True)
    install = [*uv, "pip", "install", "--python", str(venv), "--exclude-newer", day, "--constraints", "-"]
    install += [f"{step.package}=={release}", "setuptools", *BESIDE.get(step.package, [])]
    if all(subprocess.run(install, input=pin, text=True, capture_output=True).returncode for pin in (torch, "")):
        return None
    answers = scratch / "answers.json"
    answers.unlink(missing_ok=True)
    subprocess.run(
        [venv / "bin/python", "-I", Path(__file__).with_name("look_up_names.py").resolve(), answers],
        input=json.dumps([change[:2] for change in step.changes]).encode(),
        capture_output=True,
        cwd=scratch,
        env={**os.environ, "MPLBACKEND": "agg", "HOME": str(scratch)},
    )
    return list(json.loads(answers.read_text())) if answers.exists() else None


def judge(step: Step, before: list[str], after: list[str], tally: Counter[str], wanted: int) -> None:
    """A function that takes any keyword counts against a table that says it lacks one."""
    for change, *found in zip(step.changes, before, after, strict=True):
        if not wanted:
            return
        having, lacking = found if change.is_removal else found[::-1]
        kind = "removals" if change.is_removal else "additions"
        if having == "has" and lacking == "lacks":
            tally[f"{kind} agree"] += 1
        elif having == "lacks" or lacking in ("has", "takes any"):
            tally[f"{kind} differ"] += 1
            print(f"  differs: {change}: {found}", flush=True)
        else:
            tally["changes not looked up"] += 1
            continue
        wanted -= 1


def judged(tally: Counter[str]) -> int:
    return sum(count for outcome, count in tally.items() if outcome.endswith(("agree", "differ")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--scratch", type=Path, default=Path(".scratch"))
    options = parser.parse_args()
    names, settings = Matrix([shipped("matrices")]).names, read_settings()
    index = Index(Uv(settings).default_index(), settings)
    chance, scratch = random.Random(options.seed), options.scratch.resolve() / "names"
    tally: Counter[str] = Counter()
    for package in chance.sample(sorted(names.packages), len(names.packages)):
        wanted = min(PER_STEP, options.rows - judged(tally))
        table = names.table(package)
        step = draw_step(package, table, chance) if table and wanted else None
        if not step:
            continue
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        files = release_files(index.links(package), names.packages[package])
        before = look_up(step, step.before, files[step.before].uploaded, scratch)
        after = before and look_up(step, step.after, files[step.after].uploaded, scratch)
        if before and after:
            judge(step, before, after, tally, wanted)
        tally["steps installed" if after else "steps not installed"] += 1
        print(package, step.before, step.after, dict(tally), flush=True)
    shutil.rmtree(scratch, ignore_errors=True)
    agreed = tally["removals agree"] + tally["additions agree"]
    print(f"{agreed} of {judged(tally)} changes agree with the installed releases.")
    return 0 if agreed >= 0.98 * options.rows else 1


if __name__ == "__main__":
    raise SystemExit(main())
