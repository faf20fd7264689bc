"""Which files git holds or would hold, folder by folder. A folder holds a copy, so this needs only Python 3.7."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.projects.ignore_rules import IgnoreRule, git_rules, is_matched, read_lines
from envbuild.projects.repository import Repository, is_repository, read_repository


class GitScope(NamedTuple):
    """What git knows of one folder."""

    repository: Repository
    prefix: str  # the folder's, from the repository's top
    rules: tuple[IgnoreRule, ...]
    ignored: bool = False  # so only its tracked files count

    @classmethod
    def at_top(cls, repository: Repository) -> GitScope:
        lines = [*repository.excludes, *read_lines(repository.top / ".gitignore")]
        return cls(repository, "", tuple(git_rules(lines, "", repository.ignore_case)))

    def tracks(self, name: str) -> bool:
        return self.prefix + name in self.repository.tracked

    def ignores(self, name: str, is_folder: bool = False) -> bool:
        return self.ignored or is_matched(self.rules, self.prefix + name, is_folder)

    def holds(self, name: str, is_folder: bool = False) -> bool:
        return self.tracks(name) or not self.ignores(name, is_folder)

    def below(self, name: str) -> GitScope:
        prefix = f"{self.prefix}{name}/"
        folder = self.repository.top / prefix
        if is_repository(folder):
            return GitScope.at_top(read_repository(folder))
        own = git_rules(read_lines(folder / ".gitignore"), prefix, self.repository.ignore_case)
        return GitScope(self.repository, prefix, (*self.rules, *own), self.ignores(name, is_folder=True))


def top_scope(root: Path) -> GitScope:
    top = next(filter(is_repository, (root, *root.parents)), None)
    repository = read_repository(top) if top else Repository(root)
    return GitScope.at_top(repository)


def named_folder_scope(folder: Path, scope: GitScope) -> GitScope:
    """A folder that the person named is source, even in a repository that ignores it as a whole."""
    for name in folder.relative_to(scope.repository.top).parts:
        scope = scope.below(name)
    if not scope.prefix or scope.prefix[:-1] in scope.repository.tracked:
        return scope
    scope = scope._replace(ignored=False)
    if scope.ignores("__init__.py"):  # by a rule such as `*`, which says nothing of single files
        rules = [rule for rule in scope.rules if not rule.pattern.fullmatch(f"{scope.prefix}__init__.py")]
        return scope._replace(rules=tuple(rules))
    return scope


def not_ignored(root: Path, paths: Sequence[str]) -> list[str]:
    """The files among these that git holds or would hold."""
    root = root.resolve()
    scopes = {"": named_folder_scope(root, top_scope(root))}

    def scope_of(folder: str) -> GitScope:
        if folder not in scopes:
            parent, name = posixpath.split(folder)
            scopes[folder] = scope_of(parent).below(name)
        return scopes[folder]

    return [path for path in paths if scope_of(posixpath.dirname(path)).holds(posixpath.basename(path))]
