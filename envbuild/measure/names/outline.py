"""What one file binds at its top level, before its imports are followed."""

import ast
import re
from dataclasses import dataclass, field

from envbuild.measure.names.definitions import (
    Alias,
    Class,
    Definition,
    Function,
    Imported,
    bound_names,
    dotted_name,
    read_class,
    read_function,
)
from envbuild.measure.names.skeleton import ANY, read_skeleton

_NOT_FOR_USERS = ("getLogger", "get_logger", "TypeVar", "ParamSpec")
_NAMESPACES = ("globals", "locals", "vars")
_ALL = re.compile(rb"\n__all__ = \[[^\]]*\] *(#.*)?$", re.M)
UNKNOWN_VALUE = ast.Constant(...)


@dataclass
class Outline:
    bindings: dict[str, Definition] = field(default_factory=dict)
    typed: dict[str, Definition] = field(default_factory=dict)  # bound only for type checkers
    offered: set[str] = field(default_factory=set)  # meant for others to import, unlike the file's own imports
    maybe: set[str] = field(default_factory=set)
    stars: list[str] = field(default_factory=list)
    typed_stars: list[str] = field(default_factory=list)
    values: dict[str, list[ast.expr]] = field(default_factory=dict)  # all that is assigned or added to each name
    getattr: Function | ast.Call | None = None
    replacement: ast.expr | None = None  # what takes the module's place in `sys.modules`
    is_open: bool = False  # it binds names that only running it would show


def read_outline(source: bytes, module: str, is_package: bool) -> Outline | None:
    skeleton = read_skeleton(source)
    if skeleton is None:
        return None
    outline = Outline(maybe=set(skeleton.globals), is_open=skeleton.fills_itself)
    defines = any(isinstance(statement, Function | ast.ClassDef) for statement in skeleton.tree.body)
    _OutlineReader(outline, module, is_package, reexports=is_package or not defines).read(skeleton.tree.body)
    if skeleton.extends_all and "__all__" in outline.values:
        outline.values["__all__"].append(UNKNOWN_VALUE)
    return outline


def skim_outline(source: bytes, module: str) -> Outline:
    """Only `__all__`, which is all that a star import needs."""
    statement = _ALL.match(source, max(source.rfind(b"\n__all__ = "), 0))
    outline = read_outline(statement[0], module, is_package=False) if statement else None
    if outline is None:
        return Outline(is_open=True)
    outline.is_open = True
    return outline


class _OutlineReader:
    def __init__(self, outline: Outline, module: str, is_package: bool, reexports: bool) -> None:
        self.outline, self.module, self.is_package = outline, module, is_package
        self.reexports = reexports  # it imports from its package in order to offer those names
        self.is_typed = False
        self.is_fallback = False  # in an `else` or `except`, whose bindings give way to the first choice
        self._latest: dict[str, ast.expr] = {}  # the lists that are still as they were assigned

    def read(self, body: list[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.FunctionDef(name="__getattr__") if not self.is_typed:
                    self.outline.getattr = statement
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._bind(statement.name, read_function(statement))
                case ast.ClassDef(name="__getattr__"):
                    for name in read_class(statement).members:
                        self._bind(name, None)
                case ast.ClassDef():
                    self._bind(statement.name, read_class(statement))
                case ast.Import():
                    self._import(statement)
                case ast.ImportFrom():
                    self._import_from(statement)
                case ast.Assign():
                    for target in statement.targets:
                        self._assign(target, statement.value)
                case ast.AnnAssign(value=ast.expr() as value):
                    self._assign(statement.target, value)
                case ast.AnnAssign(target=ast.Name(id=name)):
                    self.outline.typed[name] = None
                case ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.BitOr()):
                    self._add(name, statement.value)
                case ast.AugAssign(target=ast.Name(id=name)):
                    self._add(name, UNKNOWN_VALUE)
                case ast.Expr(value=ast.Call() as call):
                    self._call(call)
                case ast.Delete():
                    self._delete(statement)
                case ast.If():
                    self._if(statement)
                case ast.Try():
                    self.read(statement.body + statement.orelse + statement.finalbody)
                    self._fall_back([line for handler in statement.handlers for line in handler.body])
                case ast.For():
                    self.outline.maybe.update(bound_names(statement.target))
                    self.read(statement.body)
                case ast.With() | ast.While():
                    self.read(statement.body)
                case _ if type(statement).__name__ == "TypeAlias":  # which Python 3.11 has no class for
                    self._bind(vars(statement)["name"].id, None)

    def _bind(self, name: str, definition: Definition, offered: bool = True) -> None:
        bindings = self.outline.typed if self.is_typed else self.outline.bindings
        if not (self.is_fallback and name in bindings):
            bindings[name] = definition
        if offered:
            self.outline.offered.add(name)
        if name == "__getattr__" and not self.is_typed:
            self.outline.is_open = True

    def _fall_back(self, body: list[ast.stmt]) -> None:
        before, self.is_fallback = self.is_fallback, True
        self.read(body)
        self.is_fallback = before

    def _if(self, statement: ast.If) -> None:
        test = ast.unparse(statement.test)
        if test.startswith("__name__ =="):
            self.read(statement.orelse)
        elif "TYPE_CHECKING" in test:
            typed, running = statement.body, statement.orelse
            if test.startswith("not "):
                typed, running = running, typed
            before, self.is_typed = self.is_typed, True
            self.read(typed)
            self.is_typed = before
            self.read(running)
        elif test.startswith("not "):
            self.read(statement.orelse)
            self._fall_back(statement.body)
        else:
            self.read(statement.body)
            self._fall_back(statement.orelse)

    def _import(self, statement: ast.Import) -> None:
        for alias in statement.names:
            if alias.asname:
                self._bind(alias.asname, Imported(alias.name), offered=False)
            else:
                top = alias.name.partition(".")[0]
                self._bind(top, Imported(top), offered=False)

    def _import_from(self, statement: ast.ImportFrom) -> None:
        source = statement.module or ""
        if statement.level:
            parts = self.module.split(".")
            parents = parts[: len(parts) - statement.level + self.is_package]
            source = ".".join([*parents, source]).rstrip(".")
        is_own = source.partition(".")[0] == self.module.partition(".")[0]
        for alias in statement.names:
            if alias.name == "*":
                stars = self.outline.typed_stars if self.is_typed else self.outline.stars
                stars.append(source)
            else:
                offered = is_own and (self.reexports or alias.asname == alias.name)
                self._bind(alias.asname or alias.name, Imported(source, alias.name), offered)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        names = list(bound_names(target))
        if "__getattr__" in names and isinstance(value, ast.Call):
            self.outline.getattr = value
        elif isinstance(target, ast.Name):
            self._assign_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self._set_attribute(dotted_name(target.value), target.attr)
        elif isinstance(target, ast.Subscript):
            self._assign_item(target, value)
        else:
            for name in names:
                self._bind(name, None)

    def _assign_name(self, name: str, value: ast.expr) -> None:
        dotted = dotted_name(value)
        is_internal = isinstance(value, ast.Call) and dotted_name(value.func).endswith(_NOT_FOR_USERS)
        definition = Alias(dotted) if dotted else None
        self._bind(name, definition, offered=not is_internal)
        self._add(name, value)
        if isinstance(value, ast.List):
            self._latest[name] = value
        is_namespace = _is_namespace(value) and name != "_"
        if name == "__path__" or is_namespace:
            self.outline.is_open = True

    def _assign_item(self, target: ast.Subscript, value: ast.expr) -> None:
        owner = dotted_name(target.value)
        if owner.endswith("sys.modules") and dotted_name(target.slice) == "__name__":
            self.outline.replacement = value
        elif _is_namespace(target.value) and isinstance(target.slice, ast.Constant):
            self._bind(str(target.slice.value), None)
        elif _is_namespace(target.value) or owner.endswith("sys.modules"):
            self.outline.is_open = True
        elif isinstance(target.value, ast.Name):
            self._add(owner, ast.Dict([target.slice], [value]))

    def _set_attribute(self, owner: str, name: str) -> None:
        definition = self.outline.bindings.get(owner)
        if isinstance(definition, Class):
            definition.maybe.add(name)
        elif name in (ANY, "__class__"):
            self.outline.is_open = True
        else:
            self.outline.maybe.add(name)

    def _add(self, name: str, value: ast.expr) -> None:
        """A comprehension is tied to the list that it reads now, since a name for scratch data is used again."""
        if isinstance(value, ast.DictComp | ast.ListComp):
            for loop in value.generators:
                loop.iter = self._latest.get(dotted_name(loop.iter), loop.iter)
        self._latest.pop(name, None)
        self.outline.values.setdefault(name, []).append(value)

    def _call(self, call: ast.Call) -> None:
        function = dotted_name(call.func)
        if isinstance(call.func, ast.Attribute) and call.func.attr == "declare_namespace":
            return
        if function == "setattr" and len(call.args) > 1:
            owner, name = call.args[:2]
            attribute = str(name.value) if isinstance(name, ast.Constant) else ANY
            self._set_attribute(dotted_name(owner), attribute)
        elif _may_fill_the_module(call):
            self.outline.is_open = True
        elif isinstance(call.func, ast.Attribute) and call.func.attr in ("append", "add", "extend", "update"):
            self._extend(call.func, call.args)
        elif function == "__all__.remove":
            self._add("__all__", UNKNOWN_VALUE)
        elif call.args and isinstance(definition := self.outline.bindings.get(dotted_name(call.args[0])), Class):
            definition.maybe.add(ANY)  # a function that is handed a class, for no result, changes it

    def _extend(self, method: ast.Attribute, arguments: list[ast.expr]) -> None:
        added = arguments[0] if arguments else UNKNOWN_VALUE
        if method.attr in ("append", "add"):
            added = ast.List([added])
        if _is_namespace(method.value):
            self.outline.is_open = True
        elif isinstance(method.value, ast.Subscript):
            self._add(dotted_name(method.value.value), ast.Dict([method.value.slice], [added]))
        else:
            self._add(dotted_name(method.value), added)

    def _delete(self, statement: ast.Delete) -> None:
        for name in bound_names(ast.Tuple(statement.targets)):
            if self.is_fallback:
                continue
            self.outline.bindings.pop(name, None)
            self.outline.maybe.add(name)


def _may_fill_the_module(call: ast.Call) -> bool:
    function = dotted_name(call.func)
    if function == "exec" or function.startswith("__path__.") or "sys.modules." in function:
        return True
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(_is_namespace(argument) or dotted_name(argument) == "__name__" for argument in arguments)


def _is_namespace(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and not node.args and dotted_name(node.func) in _NAMESPACES
