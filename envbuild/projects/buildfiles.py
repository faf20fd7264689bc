"""What a package's build files declare, read without running them."""

import ast
import configparser
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tomli
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput, syntax_fix
from envbuild.projects.lenient import corrected

SOURCE_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
FILES = (*SOURCE_FILES, "PKG-INFO", "requires.txt")


class Declared(NamedTuple):
    name: str
    version: str
    requires: list[str] | None  # None if only running setup.py would tell
    extras: dict[str, list[str] | None]
    python: str
    build_requires: list[str]
    legacy: bool  # it names no build system
    cuda: bool
    native: bool = False
    listed_in: tuple[str, ...] = ()  # the files that it may compute `requires` from
    modules: tuple[str, ...] = ()  # known only for a package that was fetched

    def needs(self, extras: Sequence[str]) -> list[str]:
        """The requirements with these extras, and with the extras that they name in turn."""
        own = re.compile(rf"{re.sub('[-_.]', '[-_.]', self.name) or '(?!)'} *\[(.*)\]", re.I)
        lines, waiting = list(self.requires or []), list(extras)
        for extra in waiting:
            for line in self.extras.get(extra) or []:
                if named := own.match(line):
                    waiting += {canonicalize_name(name.strip()) for name in named[1].split(",")}.difference(waiting)
                else:
                    lines.append(line)
        return lines


def parse_toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{where} is not valid TOML: {error}.", syntax_fix(text, "Correct that file.")) from None


def has_old_ranges(package: Declared) -> bool:
    """Whether today's build tools and installers refuse its requirements."""
    return any(corrected(line) != line for line in package.requires or ())


def read_declared(read: Callable[[str], str | None], where: str) -> Declared:
    try:
        return _declared(read, where)
    except (TypeError, AttributeError):
        message = f"{where} does not describe its package as the standards say."
        raise BadInput(message, "Check that `pip install` accepts it.") from None


def _declared(read: Callable[[str], str | None], where: str) -> Declared:
    from email.parser import HeaderParser  # slow to import, and most runs read no build files

    toml = parse_toml(read("pyproject.toml") or "", f"{where}/pyproject.toml")
    project = toml.get("project", {})
    script = read("setup.py") or ""
    config = _setup_cfg(read("setup.cfg") or "")
    call = _setup_call(script)
    info = HeaderParser().parsestr(read("PKG-INFO") or "")
    static: list[str] | None = [] if project and "dependencies" not in project.get("dynamic", []) else None
    stated = [
        project.get("dependencies", static),
        info.get_all("Requires-Dist"),
        _egg_requirements(read("requires.txt") or "") or None,
        call.get("install_requires"),
        config.get("install_requires"),
    ]
    if not (project or "install_requires" in call or "install_requires" in config):
        stated.append([])
    extras = project.get("optional-dependencies") or call.get("extras_require") or config.get("extras_require") or {}
    system = toml.get("build-system", {}).get("requires")
    return Declared(
        name=str(project.get("name") or info["Name"] or call.get("name") or config.get("name") or ""),
        version=str(project.get("version") or info["Version"] or call.get("version") or ""),
        requires=_first_stated(stated),
        extras={canonicalize_name(name): lines and _strings(lines) for name, lines in extras.items()},
        python=str(
            project.get("requires-python") or call.get("python_requires") or config.get("python_requires") or ""
        ),
        build_requires=[*(system or []), *_strings(call.get("setup_requires") or [])],
        legacy=system is None,
        cuda=bool(re.search(r"\bCUDAExtension\b", script)),
        native=bool(re.search(r"\bext_modules\b|scikit[-_]build|meson", script + str(system))),
        listed_in=_listed_in(script + (read("setup.cfg") or "")),
    )


def _first_stated(lists: list[Any]) -> list[str] | None:
    for listed in lists:
        if listed is not None:
            return _strings(listed)
    return None


def _strings(listed: Any) -> list[str]:
    if isinstance(listed, str):
        return _lines(listed)
    return [str(item) for item in listed]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("#")]


def _egg_requirements(text: str) -> list[str]:
    """setuptools lists them under headings of the form [extra:marker]."""
    found, condition = [], ""
    for line in _lines(text):
        if line.startswith("["):
            condition = _heading_as_marker(line[1:-1])
        elif condition:
            found.append(f"{line} ; {condition}")
        else:
            found.append(line)
    return found


def _heading_as_marker(heading: str) -> str:
    extra, _, marker = heading.partition(":")
    conditions = []
    if marker:
        conditions.append(f"({marker})")
    if extra:
        conditions.append(f'extra == "{extra}"')
    return " and ".join(conditions)


def _listed_in(script: str) -> tuple[str, ...]:
    named = re.findall(r"""install_requires\s*=[^,]*?([\w./-]+\.txt)""", script)
    if named or "requirements" in script:
        return (*named, "requirements.txt")
    return ()


def _setup_cfg(text: str) -> dict[str, Any]:
    """None stands for a value that is taken from another file."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}

    def section(name: str) -> dict[str, Any]:
        if name not in parser:
            return {}
        values: dict[str, Any] = {}
        for key, value in parser[name].items():
            is_elsewhere = value.strip().startswith(("file:", "attr:"))
            values[key] = None if is_elsewhere else value
        return values

    return section("metadata") | section("options") | {"extras_require": section("options.extras_require")}


def _setup_call(script: str) -> dict[str, Any]:
    """The keywords of `setup(...)`, with None for what is computed."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        return {"install_requires": None}
    names: dict[str, Any] = {}
    changed = _changed_later(tree)
    for node in tree.body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) not in changed:
            names[name] = _literal(node.value, names)
    keywords = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == "setup":
            for keyword in call.keywords:
                if keyword.arg:
                    keywords[keyword.arg] = _literal(keyword.value, names)
                else:
                    keywords.setdefault("install_requires", None)
    return keywords


def _changed_later(tree: ast.Module) -> set[str]:
    """The names that are assigned twice or added to, so that their first value is not their last."""
    assigned: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            assigned.append(node.id)
        elif isinstance(node, ast.Subscript | ast.Attribute) and _changes_its_object(node):
            assigned.append(ast.unparse(node.value))
    return {name for name, count in Counter(assigned).items() if count > 1}


def _changes_its_object(node: ast.Subscript | ast.Attribute) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in ("append", "extend", "insert", "remove", "update")
    return isinstance(node.ctx, ast.Store)


def _literal(node: ast.expr, names: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {key.value: _literal(value, names) for key, value in pairs if isinstance(key, ast.Constant)}
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _literal(node.left, names), _literal(node.right, names)
        return left + right if isinstance(left, list) and isinstance(right, list) else None
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
