"""The names in a module's lists and tables, and those that its `__getattr__` answers to."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.measure.names.definitions import Function, bound_names, dotted_name

_COPIES = ("list", "set", "tuple", "frozenset", "sorted", "dict")


class Strings(NamedTuple):
    """The strings in a list, or the keys of a table."""

    names: frozenset[str] = frozenset()
    is_whole: bool = True
    listed: tuple[tuple[str, str], ...] = ()  # of a table of lists: each key with each string of its list
    withdrawn: frozenset[str] = frozenset()  # of a table of deprecations: the keys with a message and no object


UNKNOWN = Strings(is_whole=False)
Lookup = Callable[[str], Strings]


def joined(parts: Iterable[Strings]) -> Strings:
    parts = list(parts)
    return Strings(
        names=frozenset().union(*(part.names for part in parts)),
        is_whole=all(part.is_whole for part in parts),
        listed=tuple(pair for part in parts for pair in part.listed),
        withdrawn=frozenset().union(*(part.withdrawn for part in parts)),
    )


def strings_in(node: ast.expr, lookup: Lookup) -> Strings:
    match node:
        case ast.Name() | ast.Attribute():
            return lookup(dotted_name(node))
        case ast.List() | ast.Tuple() | ast.Set():
            return _elements(node.elts, lookup)
        case ast.Dict():
            return _table(node, lookup)
        case ast.BinOp(op=ast.Add() | ast.BitOr()):
            return joined([strings_in(node.left, lookup), strings_in(node.right, lookup)])
        case ast.Call(func=ast.Name(id=function), keywords=[]) if function in _COPIES:
            return joined(strings_in(argument, lookup) for argument in node.args)
        case ast.Call(func=ast.Attribute(attr="keys" | "copy" | "items", value=table)):
            return strings_in(table, lookup)
        case (
            ast.ListComp(elt=item, generators=[loop])
            | ast.SetComp(elt=item, generators=[loop])
            | ast.DictComp(key=item, generators=[loop])
        ) if not loop.ifs and dotted_name(item) == next(bound_names(loop.target), None):
            return strings_in(loop.iter, lookup)
    return UNKNOWN


def _elements(elements: list[ast.expr], lookup: Lookup) -> Strings:
    names, others = set(), []
    for element in elements:
        first = element.elts[0] if isinstance(element, ast.Tuple) and element.elts else element
        if isinstance(first, ast.Constant) and isinstance(first.value, str):
            names.add(first.value)
        elif isinstance(first, ast.Starred):
            others.append(strings_in(first.value, lookup))
        else:
            others.append(UNKNOWN)
    return joined([Strings(frozenset(names)), *others])


def _table(table: ast.Dict, lookup: Lookup) -> Strings:
    parts, names, withdrawn = [], set(), set()
    listed: list[tuple[str, str]] = []
    for key, value in zip(table.keys, table.values, strict=True):
        if key is None:
            parts.append(strings_in(value, lookup))
        elif not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
            parts.append(UNKNOWN)
        else:
            names.add(key.value)
            if isinstance(value, ast.List):
                listed += [(key.value, name) for name in sorted(_elements(value.elts, lookup).names)]
            elif isinstance(value, ast.Tuple) and len(value.elts) == 2 and _is_none(value.elts[1]):
                withdrawn.add(key.value)
    return joined([Strings(frozenset(names), True, tuple(listed), frozenset(withdrawn)), *parts])


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


@dataclass
class Served:
    names: dict[str, str] = field(default_factory=dict)  # each with the submodule that holds it, if that is told
    refused: set[str] = field(default_factory=set)
    is_open: bool = False

    def add(self, strings: Strings) -> None:
        self.names.update(dict.fromkeys(strings.names, ""))
        self.is_open |= not strings.is_whole


def served_by_loader(call: ast.Call, lookup: Lookup) -> Served:
    """A lazy loader or a deprecation helper serves what is in the lists and tables that it is given."""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    found = [strings_in(argument, lookup) for argument in arguments]
    tables = [strings for strings in found if strings != UNKNOWN]
    given = joined(tables)
    served = Served(is_open=not tables or not given.is_whole)
    served.names.update({name.partition(".")[0]: "" for name in given.names - given.withdrawn})
    for submodule, name in given.listed:
        served.names.setdefault(name, submodule)
    return served


def served_by_function(function: Function, lookup: Lookup) -> Served:
    """Every `return` must lie behind a test of the name against known strings, or else any name may be served."""
    reader = _GetattrReader(function, lookup)
    reader.read(function.body)
    return reader.served


class _GetattrReader:
    def __init__(self, function: Function, lookup: Lookup) -> None:
        self.served = Served()
        self._parameter = next((argument.arg for argument in (*function.args.posonlyargs, *function.args.args)), "")
        self._module_lookup = lookup
        self._locals: dict[str, Strings] = {}
        self._found_in: dict[str, Strings] = {}  # after `entry = TABLE.get(name)`

    def read(self, body: list[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.If():
                    if self._if(statement):
                        return
                case ast.Try():
                    if self._try(statement):
                        return
                case ast.Assign(targets=[ast.Name(id=name)]):
                    self._assign(name, statement.value)
                case ast.Return():
                    self._return(statement)
                case ast.For() | ast.With() | ast.While():
                    self.read(statement.body)
                case _ if _returns([statement]):
                    self.served.is_open = True

    def _lookup(self, name: str) -> Strings:
        return self._locals.get(name) or self._module_lookup(name)

    def _is_name(self, node: ast.expr) -> bool:
        return dotted_name(node) == self._parameter

    def _assign(self, variable: str, value: ast.expr) -> None:
        match value:
            case ast.Call(func=ast.Attribute(attr="get", value=table), args=[key, *_]) if self._is_name(key):
                self._found_in[variable] = strings_in(table, self._lookup)
            case _:
                self._locals[variable] = strings_in(value, self._lookup)

    def _return(self, statement: ast.Return) -> None:
        match statement.value:
            case ast.Subscript(value=ast.Call(func=ast.Name(id="globals"))):
                pass
            case ast.Call() as call if "__all__" in (dotted_name(keyword.value) for keyword in call.keywords):
                self.served.add(self._lookup("__all__"))
            case _:
                self.served.is_open = True

    def _if(self, statement: ast.If) -> bool:
        """Whether what follows is reached only by known names."""
        match statement.test:
            case ast.Compare(left=left, ops=[ast.NotIn()], comparators=[table]):
                if self._is_name(left) and isinstance(statement.body[-1], ast.Raise):
                    self.served.add(strings_in(table, self._lookup))
                    return True
        names = self._passing(statement.test)
        if names is None:
            self.read(statement.body)
        elif not _returns(statement.body) and isinstance(statement.body[-1], ast.Raise):
            self.served.refused |= names.names - self.served.names.keys()
        elif _returns(statement.body):
            self.served.add(names)
        self.read(statement.orelse)
        return False

    def _passing(self, test: ast.expr) -> Strings | None:
        """The only names that pass a test."""
        match test:
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[other]) if self._is_name(left):
                return _elements([other], self._lookup)
            case ast.Compare(left=left, ops=[ast.In()], comparators=[table]) if self._is_name(left):
                return strings_in(table, self._lookup)
            case ast.Name(id=variable) | ast.Compare(left=ast.Name(id=variable), ops=[ast.IsNot()]):
                return self._found_in.get(variable)
            case ast.BoolOp(op=ast.Or()):
                parts = [self._passing(value) for value in test.values]
                return None if None in parts else joined(filter(None, parts))
            case ast.BoolOp(op=ast.And()):
                return next(filter(None, map(self._passing, test.values)), None)
        return None

    def _try(self, statement: ast.Try) -> bool:
        handling = [line for handler in statement.handlers for line in handler.body]
        match statement.body[0]:
            case ast.Assign(value=ast.Subscript() as item) | ast.Return(value=ast.Subscript() as item):
                if self._is_name(item.slice) and dotted_name(item.value):
                    self.served.add(strings_in(item.value, self._lookup))
                    self.read(handling)
                    return bool(handling) and isinstance(handling[-1], ast.Raise)
        self.read(statement.body + handling + statement.orelse)
        return False


def _returns(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for statement in body for node in ast.walk(statement))
