"""The modules that a script's configs name, as in Hydra's `_target_` and LightningCLI's `class_path`."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from envbuild.matrix.imports import Imports
from envbuild.projects.sources import as_list
from envbuild.projects.tree import Tree

_CLASS_KEYS = ("_target_", "class_path", "_component_")
_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_BYTES, _MAX_FILES = 1 << 20, 200
_DOTTED = re.compile(r"([A-Za-z_]\w*(?:\.\w+)*)\.(\w+)")


class Named(NamedTuple):
    module: str
    names: tuple[str, ...]
    where: str


def named_in_configs(
    entry: str, script: ast.Module | None, words: Sequence[str], tree: Tree, table: Imports
) -> list[Named]:
    """The imports named in the script's default configs, or in those that the command's `words` give it."""
    assignments = [word.lstrip("+") for word in words if "=" in word or word.startswith("~")]
    reader = _ConfigReader(tree, dict(word.partition("=")[::2] for word in assignments))
    folders = (posixpath.dirname(entry), "")
    given = [word.rpartition("=")[2] for word in words if word.endswith(_SUFFIXES)]
    for name in given or _default_files(script):
        for folder in folders:
            reader.read(posixpath.join(folder, name))
    options = {**dict(pairwise(words)), **reader.chosen}
    for folder, name in _hydra_configs(script):
        name = options.get("--config-name") or options.get("-cn") or name
        reader.compose(posixpath.join(folders[0], options.get("--config-path") or folder), name)

    named: list[Named] = []
    settings = [(key.lstrip("-").rpartition(".")[2], value, "the command") for key, value in options.items()]
    overridden = {key for key, _, _ in settings}.difference(_CLASS_KEYS)
    for path, document in reader.documents.items():
        settings += [(key, value, path) for key, value in _settings(document) if key not in overridden]
    for key, value, where in settings:
        if key in _CLASS_KEYS and (dotted := _DOTTED.fullmatch(value)):
            named.append(Named(dotted[1], (dotted[2],), where))
        named += [Named(module, (), where) for module in table.called_for(key, value)]
    return named


def _default_files(script: ast.Module | None) -> Iterator[str]:
    if script is None:
        return
    for node in ast.walk(script):
        if isinstance(node, ast.keyword) and node.arg in ("default", "default_config_files"):
            yield from _file_names(node.value)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and key.value == "default_config_files":
                    yield from _file_names(value)
        elif isinstance(node, ast.Call) and node.args and ast.unparse(node.func) in ("OmegaConf.load", "open"):
            yield from _file_names(node.args[0])


def _file_names(node: ast.expr) -> list[str]:
    parts = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    texts = [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
    return [text for text in texts if text.endswith(_SUFFIXES)]


def _hydra_configs(script: ast.Module | None) -> Iterator[tuple[str, str]]:
    if script is None:
        return
    for node in ast.walk(script):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "hydra.main":
            given = dict(zip(("config_path", "config_name"), node.args, strict=False))
            given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
            texts = {key: str(value.value or "") for key, value in given.items() if isinstance(value, ast.Constant)}
            folder, name = texts.get("config_path", ""), texts.get("config_name", "")
            if folder.endswith(_SUFFIXES):  # before Hydra 1.0
                folder, name = posixpath.split(folder)
            yield folder, name


def _settings(document: Any) -> Iterator[tuple[str, str]]:
    """Each key with each text under it. Anchors can repeat one part a million times."""
    waiting, seen = [("", document)], set()
    for key, value in waiting:  # the list grows
        if isinstance(value, str):
            yield key, value
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, dict):
                waiting += [(str(inner), item) for inner, item in value.items()]
            elif isinstance(value, list):
                waiting += [(key, item) for item in value]


class _ConfigReader:
    def __init__(self, tree: Tree, chosen: Mapping[str, str]) -> None:
        self._root, self.chosen = tree.root, chosen
        self.documents: dict[str, Any] = {}

    def read(self, path: str) -> Any:
        import yaml  # which few projects need read

        path = posixpath.normpath(path)
        file = self._root / path
        if path in self.documents or path.startswith(("/", "../")) or len(self.documents) >= _MAX_FILES:
            return self.documents.get(path)
        try:
            if file.is_file() and file.stat().st_size <= _MAX_BYTES:
                self.documents[path] = yaml.load(file.read_bytes(), yaml.BaseLoader)  # every value stays text
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            return None
        return self.documents.get(path)

    def compose(self, top: str, name: str) -> None:
        """Follows Hydra's lists of defaults. An `override` in one changes a choice, so it takes two passes."""
        before, overrides = dict(self.documents), dict[str, str]()
        added = [f"{group}/{option}" for group, option in self.chosen.items() if not group.startswith("-")]
        for _ in range(2):
            self.documents = dict(before)
            choices = {**overrides, **self.chosen}
            waiting = [name, *added]
            for config in waiting:  # the list grows
                path = posixpath.normpath(posixpath.join(top, config.removesuffix(".yaml") + ".yaml"))
                if path not in self.documents and isinstance(document := self.read(path), dict):
                    waiting += _defaults(document.get("defaults"), posixpath.dirname(config), choices, overrides)


def _defaults(listed: Any, folder: str, choices: Mapping[str, str], overrides: dict[str, str]) -> Iterator[str]:
    """The configs that a list of defaults names. Its overrides are added to those given."""
    if not isinstance(listed, list):
        return
    for item in listed:
        if isinstance(item, str):
            yield posixpath.join(folder, item.partition("@")[0]).lstrip("/")
        if not isinstance(item, dict):
            continue
        for key, option in item.items():
            keyword, _, group = str(key).rpartition(" ")
            group = posixpath.join(folder, group.partition("@")[0]).lstrip("/")
            if keyword == "override":
                overrides[group] = str(option)
            elif f"~{group}" not in choices:
                for name in as_list(choices.get(group, option)):
                    yield f"{group}/{name}"
