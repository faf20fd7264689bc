"""Guessing which scripts start a project's training, from their names, their place and its README."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from envbuild.projects.tree import Tree
from envbuild.suite.notebook import SUFFIX, as_script

MAX_ENTRIES = 3
LIKELY = 8  # the score from which a script is taken to train
_READ_AT_MOST = 80
_NAMES = {
    r"(pre|re)?train(er|ing)?|fine_?tun(e|ing)": 9,
    r".*(train|fine_?tun).*": 7,
    r"main|run|__main__": 6,
    r"(main|run)_.*|.*_(main|run)|sft|dpo|grpo|ppo|fit": 5,
}
_NOT_A_START = (
    r"util|config|args|option|callback|helper|mixin|state|test|eval|data|convert|export|"
    r"plot|log|server|install|download|docker|^_[a-z]"
)
_SIDE_FOLDERS = (
    r"examples?|demos?|tutorials?|benchmarks?|third_?party|external|vendor|"
    r"legacy|deprecated|experimental|contrib|extensions|plugins|docker"
)
_NEVER = r"(^|/)(tests?|docs?|build)/|(^|/)(setup|conftest|__init__)\.py$"
_RUNS = re.compile(rb"__name__\s*==\s*['\"]__main__|^\S.*\bparse_args\(|^(for|while) .*:", re.M)
_TRAINS = re.compile(rb"\.backward\(|\.fit\(|\.train\(|value_and_grad|\.minimize\(|[oO]ptimizer")


class Candidate(NamedTuple):
    score: float
    path: str
    reason: str


class Entries(NamedTuple):
    chosen: list[Candidate]
    others: list[str]  # less likely scripts, whose well-known imports are still worth having


def guess_entries(tree: Tree) -> Entries:
    commands = _find_commands(tree)
    by_name = [(_score_path(path), path) for path in tree.shared_code if not re.search(_NEVER, path)]
    in_a_command = {path: 4 for _, path in by_name if posixpath.basename(path).removesuffix(".py") in commands}
    by_name.sort(key=lambda script: -script[0] - in_a_command.get(script[1], 0))
    ranked = [_score_script(tree, path, score, commands) for score, path in by_name[:_READ_AT_MOST]]
    ranked.sort(key=lambda script: (-script.score, len(script.path), script.path))
    if not ranked or ranked[0].score < LIKELY:
        ranked = (
            _find_packages(tree)
            or _find_notebooks(tree, ranked)
            or [script for script in ranked if script.score > 0]
            or ranked[:1]
        )
    best = ranked[0].score if ranked else 0
    chosen = [script for script in ranked[:MAX_ENTRIES] if script.score >= best - 0.5]
    others = [script.path for script in ranked[len(chosen) : 15] if script.score >= max(best - 5, LIKELY - 1)]
    return Entries(chosen, others)


class CommandScripts(NamedTuple):
    scripts: list[Candidate]
    words: list[str]


def find_command_scripts(command: Sequence[str], tree: Tree) -> CommandScripts:
    """The script that a training command runs, if it names one, and its words as a shell would split them."""
    words = [word.strip("'\";") for part in command for word in part.split()]
    folder, code = "", set(tree.code)
    for before, word in pairwise(["", *words]):
        if before == "cd":
            folder = posixpath.join(folder, word)
        names = _files_of_module(word) if before == "-m" else [word]
        for name in names:
            path = posixpath.normpath(posixpath.join(folder, name))
            if path in code:
                return CommandScripts([Candidate(LIKELY, path, "the command runs it")], words)
    return CommandScripts([], words)


def _files_of_module(module: str) -> list[str]:
    """The files that `python -m` could run for it."""
    stem = module.replace(".", "/")
    return [f"{stem}.py", f"{stem}/__main__.py", f"src/{stem}.py", f"src/{stem}/__main__.py"]


def scripts_in(tree: Tree) -> list[str]:
    """The scripts that may be the project's own work, nearest its root first."""
    own = [path for path in tree.shared_code if not re.search(rf"{_NEVER}|(^|/)({_SIDE_FOLDERS})/", path)]
    return sorted(own, key=lambda path: path.count("/"))


def _score_path(path: str) -> float:
    *folders, name = path.removeprefix("src/").removesuffix(".py").lower().split("/")
    score: float = next((points for pattern, points in _NAMES.items() if re.fullmatch(pattern, name)), 0)
    if re.search(_NOT_A_START, name):
        score -= 5
    if any(re.fullmatch(_SIDE_FOLDERS, folder) for folder in folders):
        score -= 4
    if any("train" in folder for folder in folders) and score < 7:
        score += 2
    return score - len(folders) * 0.75


def _find_commands(tree: Tree) -> dict[str, str]:
    """The last word of each script or module that the README runs or the package installs, with all such names."""
    found: dict[str, str] = {}
    for path in tree.files:
        if re.fullmatch(r"(?i)readme(\.\w+)?|pyproject\.toml|setup\.(py|cfg)", path):
            text = _start_of(tree, path).decode(errors="replace")
            run = re.findall(r"(?:python[\d.]*|torchrun|deepspeed|launch)\s(?:[^\n`]|\\\n)*?([\w/.-]+)\.py\b", text)
            run += re.findall(r"\s-m\s+([\w.]+)", text) + re.findall(r"=\s*['\"]?([\w.]+):\w+", text)
            for name in run:
                name = name.removeprefix("./").replace(".", "/")
                found[posixpath.basename(name)] = f"{found.get(posixpath.basename(name), '')} {name} "
    return found


def _score_script(tree: Tree, path: str, score: float, commands: dict[str, str]) -> Candidate:
    stem = path.removesuffix(".py")
    named = commands.get(posixpath.basename(stem), "")
    text = _start_of(tree, path)
    reasons = ["its name"] if score > 0 else []
    if f" {stem} " in named or f" {stem.removeprefix('src/')} " in named:
        score += 3 + min(named.count(" ") / 2, 4) / 4
        reasons.append("a command that the project gives")
    if _RUNS.search(text):
        score += 3
    if _TRAINS.search(text):
        score += 2
        reasons.append("its training code")
    evidence = " and ".join(reasons) or "its place"
    return Candidate(score, path, f"it looks like the start of training, by {evidence}")


def _find_notebooks(tree: Tree, scripts: list[Candidate]) -> list[Candidate]:
    """The notebooks that train, unless a script that can be started does."""
    for script in scripts[:5]:
        text = _start_of(tree, script.path)
        if _TRAINS.search(text) and _RUNS.search(text):
            return []
    found = []
    for path in sorted(tree.notebooks, key=lambda path: path.count("/"))[:_READ_AT_MOST]:
        with suppress(OSError):
            if _TRAINS.search(as_script((tree.root / path).read_bytes()).encode(errors="replace")):
                found.append(Candidate(_score_path(path[: -len(SUFFIX)]), path, "it is a notebook with training code"))
    return sorted(found, key=lambda script: (-script.score, script.path))


def _find_packages(tree: Tree) -> list[Candidate]:
    """A library has no script, and must import."""
    if not {"pyproject.toml", "setup.py"}.intersection(tree.files):
        return []
    pattern = rf"(src/)?(?!(tests?|docs?|scripts|tools|{_SIDE_FOLDERS})/)\w+/__init__\.py"
    reason = "the project has no training script, so its package must import"
    return [Candidate(0, path, reason) for path in tree.shared_code if re.fullmatch(pattern, path)]


def _start_of(tree: Tree, path: str) -> bytes:
    try:
        with (tree.root / path).open("rb") as file:
            return file.read(1 << 20)
    except OSError:
        return b""
