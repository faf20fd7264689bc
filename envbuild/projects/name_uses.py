"""The imported names that a module's top level or one function uses, with aliases and plain variables followed.

After `from PIL import ImageFont` and `font = ImageFont.truetype(path)`, `font.getsize` is a use of
`PIL.ImageFont.truetype().getsize`.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.projects.guards import asks_what_is_there, catches_a_missing_name, goes_on_without_a_name, words
from envbuild.projects.source_file import Import, Need

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
Variables = dict[str, str]  # the dotted name that each stands for, or UNKNOWN or FLAG
UNKNOWN, FLAG = "", "?"  # a flag holds the answer to a question such as `hasattr`
CALLED = "()"
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "no_grad", "inference_mode", "lru_cache", "cache", "contextmanager"}


class Use(NamedTuple):
    path: str
    keyword: str  # empty unless it is a keyword of a call to `path`
    line: int
    need: Need


class UsedFunction(NamedTuple):
    node: FunctionNode
    owner: ast.ClassDef | None

    @property
    def is_called_by_others(self) -> bool:
        """Whether Python, a base class or a decorator calls it, with no call in the project."""
        if self.owner and (self.node.name.startswith("__") or set(_base_words(self.owner)) - {"object"}):
            return True
        return is_registered(self.node)


def _base_words(owner: ast.ClassDef) -> list[str]:
    return [word for base in owner.bases for word in words(base)]


def is_registered(node: FunctionNode | ast.ClassDef) -> bool:
    return any(_PLAIN_DECORATORS.isdisjoint(words(decorator)) for decorator in node.decorator_list)


@dataclass
class Block:
    """What runs when a module is imported, or when a function is called. Guarded code adds only to `patched`."""

    variables: Variables
    uses: list[Use] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    mentions: set[str] = field(default_factory=set)  # words that may be the project's own functions and classes
    calls: set[str] = field(default_factory=set)  # the plain functions that it calls whenever it runs
    patched: set[str] = field(default_factory=set)  # names that it sets itself, as in `np.float = float`
    functions: list[UsedFunction] = field(default_factory=list)


def read_module(module: ast.Module, is_entry: bool) -> Block:
    reader = _UseReader(Block({}), is_entry)
    reader.read(module.body)
    return reader.block


def read_function(node: FunctionNode, outer: Variables) -> Block:
    reader = _UseReader(Block(dict(outer)), is_entry=False)
    reader.is_in_function = True
    reader.bind_parameters(node.args)
    reader.read(node.body)
    return reader.block


class _UseReader:
    def __init__(self, block: Block, is_entry: bool) -> None:
        self.block, self.is_entry = block, is_entry
        self.is_in_function = False
        self._need = Need.AT_START
        self._owner: ast.ClassDef | None = None
        self._runs_annotations = True

    def read(self, body: Sequence[ast.stmt]) -> None:
        try:
            self._statements(body)
        except RecursionError:  # generated code can be nested that deeply, and what was read until then holds
            return

    def bind_parameters(self, arguments: ast.arguments) -> None:
        """An annotation is not followed. It often names a base class, which lacks what the argument has."""
        for node in ast.iter_child_nodes(arguments):
            if isinstance(node, ast.arg):
                self.block.variables[node.arg] = UNKNOWN

    def _statements(self, body: Iterable[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.Expr():
                    self._expression(statement.value)
                case ast.Assign(targets=[ast.Name(id="__all__")]):
                    pass
                case ast.Assign():
                    self._assign(statement.targets, statement.value)
                case ast.AnnAssign():
                    if self._runs_annotations and not self.is_in_function:
                        self._expression(statement.annotation)
                    if statement.value:
                        self._assign([statement.target], statement.value)
                case ast.If():
                    self._if(statement)
                case ast.Import() | ast.ImportFrom():
                    self._import(statement)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._function(statement)
                case ast.ClassDef():
                    self._class(statement)
                case ast.Try():
                    self._try(statement)
                case ast.With() | ast.AsyncWith():
                    self._with(statement)
                case ast.For() | ast.AsyncFor():
                    self._expression(statement.iter)
                    self._bind(statement.target, UNKNOWN)
                    self._branches([statement.body, statement.orelse], Need.LATER)
                case ast.While():
                    self._expression(statement.test)
                    self._branches([statement.body, statement.orelse], Need.LATER)
                case ast.Match():
                    need = self._test(statement.subject)
                    self._branches([case.body for case in statement.cases], need)
                case _:
                    self._children(statement)

    def _branches(self, bodies: Iterable[Sequence[ast.stmt]], at_most: Need) -> None:
        """Afterwards, a variable is known only if the branches agree on it."""
        before, need = self.block.variables, self._need
        after: Variables = {}
        may_leave = False
        for body in bodies:
            self.block.variables, self._need = dict(before), min(need, at_most)
            self._statements(body)
            may_leave |= bool(body) and isinstance(body[-1], ast.Return | ast.Continue | ast.Break)
            for name, path in self.block.variables.items():
                if at_most is Need.OPTIONAL and path not in (before.get(name), FLAG):
                    path = UNKNOWN
                after[name] = path if after.get(name, path) == path else _either(after[name], path)
        self.block.variables = after
        self._need = min(need, at_most) if may_leave else need

    def _if(self, statement: ast.If) -> None:
        match statement.test:
            case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]):
                taken = statement.body if self.is_entry else statement.orelse
                self._statements(taken)
            case ast.Constant(value=value):
                taken = statement.body if value else statement.orelse
                self._statements(taken)
            case _:
                self._branches([statement.body, statement.orelse], self._test(statement.test))

    def _test(self, test: ast.expr) -> Need:
        """How surely the code under a condition needs its names."""
        self._expression(test)
        return Need.OPTIONAL if self._is_guard(test) else Need.LATER

    def _is_guard(self, test: ast.expr) -> bool:
        return any(asks_what_is_there(word) or self.block.variables.get(word) == FLAG for word in words(test))

    def _try(self, statement: ast.Try) -> None:
        fallbacks = [handler.body for handler in statement.handlers if goes_on_without_a_name(handler)]
        if fallbacks:
            self._branches([[*statement.body, *statement.orelse], *fallbacks], Need.OPTIONAL)
        else:
            self._statements([*statement.body, *statement.orelse])
            self._branches([[], *(handler.body for handler in statement.handlers)], Need.LATER)
        self._statements(statement.finalbody)

    def _with(self, statement: ast.With | ast.AsyncWith) -> None:
        for item in statement.items:
            self._expression(item.context_expr)
            if item.optional_vars:
                self._bind(item.optional_vars, UNKNOWN)
        managers = [item.context_expr for item in statement.items]
        if any("suppress" in words(manager) and catches_a_missing_name(manager) for manager in managers):
            self._branches([statement.body], Need.OPTIONAL)
        else:
            self._statements(statement.body)

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        variables, line = self.block.variables, statement.lineno
        imports = []
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                top = alias.name.partition(".")[0]
                variables[alias.asname or top] = alias.name if alias.asname else top
                imports.append(Import(alias.name, (), line, self._need))
        else:
            module = "." * statement.level + (statement.module or "")
            for alias in statement.names:
                variables[alias.asname or alias.name] = f"{module}.{alias.name}"
                imports.append(Import(module, (alias.name,), alias.lineno, self._need))
                if alias.asname:  # other files may call it by that name
                    self._mention(alias.name)
                if (module, alias.name) == ("__future__", "annotations"):
                    self._runs_annotations = False
        if self._need > Need.OPTIONAL:
            self.block.imports += imports

    def _function(self, node: FunctionNode) -> None:
        for evaluated in (*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)):
            self._expression(evaluated)
        if self._runs_annotations and not self.is_in_function:
            parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
            for annotation in filter(None, (node.returns, *(parameter.annotation for parameter in parameters))):
                self._expression(annotation)
        self.block.variables[node.name] = UNKNOWN
        if self.is_in_function:
            self._inner(node.args, node.body)
        elif self._need > Need.OPTIONAL:
            self.block.functions.append(UsedFunction(node, self._owner))

    def _inner(self, arguments: ast.arguments, body: Sequence[ast.stmt]) -> None:
        """A lambda, or a function in a function, is taken to be called."""
        variables, need = self.block.variables, self._need
        self.block.variables, self._need = dict(variables), min(need, Need.LATER)
        self.bind_parameters(arguments)
        self._statements(body)
        self.block.variables, self._need = variables, need

    def _class(self, node: ast.ClassDef) -> None:
        for evaluated in (*node.decorator_list, *node.bases):
            self._expression(evaluated)
        variables, owner = self.block.variables, self._owner
        self.block.variables, self._owner = dict(variables), node
        self._statements(node.body)
        self.block.variables, self._owner = variables | {node.name: UNKNOWN}, owner

    def _assign(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        path = self._expression(value)
        is_answer = self._need is Need.OPTIONAL and isinstance(value, ast.Constant)
        if is_answer or self._is_guard(value):
            path = FLAG
        for target in targets:
            self._bind(target, path)

    def _bind(self, target: ast.expr, path: str) -> None:
        match target:
            case ast.Name(id=name):
                self.block.variables[name] = path
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                self.block.variables[f"self.{name}"] = path
            case ast.Attribute():
                self._patch(self._expression(target.value), target.attr)
            case ast.Subscript(slice=ast.Constant(value=str(module))) if self._path(target.value) == "sys.modules":
                self.block.patched.add(module)
            case ast.Tuple() | ast.List():
                unpacked = FLAG if path == FLAG else UNKNOWN
                for element in target.elts:
                    self._bind(element, unpacked)
            case _:
                self._children(target)

    def _patch(self, owner: str, name: str) -> None:
        if _is_path(owner):
            self.block.patched.add(f"{owner}.{name}")

    def _path(self, node: ast.expr) -> str:
        """What a plain dotted name stands for."""
        if isinstance(node, ast.Attribute):
            owner = self._path(node.value)
            return f"{owner}.{node.attr}" if owner else UNKNOWN
        if not isinstance(node, ast.Name):
            return UNKNOWN
        path = self.block.variables.get(node.id, UNKNOWN)
        return path if _is_path(path) else UNKNOWN

    def _expression(self, node: ast.expr) -> str:
        """Record what it uses, and give the dotted name that it stands for."""
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                self._bind(node, UNKNOWN)
            case ast.Name() | ast.Attribute():
                path = self._chain(node)
                self._use(path, "", node.lineno)
                return path
            case ast.Call():
                return self._call(node)
            case ast.Constant():
                if isinstance(node.value, str) and node.value.isidentifier():  # for `getattr` and registries
                    self._mention(node.value)
            case ast.IfExp():
                self._under(self._test(node.test), [node.body, node.orelse])
            case ast.BoolOp():
                self._expression(node.values[0])
                need = Need.OPTIONAL if self._is_guard(node) else Need.LATER
                self._under(need, node.values[1:])
            case ast.Lambda():
                self._inner(node.args, [ast.Expr(node.body)])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                self._comprehension(node)
            case _:
                self._children(node)
        return UNKNOWN

    def _children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._expression(child)

    def _under(self, at_most: Need, nodes: Iterable[ast.expr]) -> None:
        need, self._need = self._need, min(self._need, at_most)
        for node in nodes:
            self._expression(node)
        self._need = need

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        variables, self.block.variables = self.block.variables, dict(self.block.variables)
        need = Need.LATER
        for loop in node.generators:
            self._expression(loop.iter)
            self._bind(loop.target, UNKNOWN)
            need = min([need, *map(self._test, loop.ifs)])
        if isinstance(node, ast.DictComp):
            self._under(need, [node.key, node.value])
        else:
            self._under(need, [node.elt])
        self.block.variables = variables

    def _chain(self, node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                path = self._path(node)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                path = self.block.variables.get(f"self.{name}", UNKNOWN)
            case ast.Attribute(attr=name):
                owner = self._chain(node.value)
                path = f"{owner}.{name}" if owner else UNKNOWN
            case _:
                return self._expression(node)
        if _is_path(path):
            return path
        self._mention(name)
        return UNKNOWN

    def _call(self, node: ast.Call) -> str:
        path = self._expression(node.func)
        arguments = [self._expression(argument) for argument in node.args]
        for keyword in node.keywords:
            self._expression(keyword.value)
            if keyword.arg and not path.endswith(CALLED):
                self._use(path, keyword.arg, keyword.lineno)
        match node:
            case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(value=str(name)), _]):
                self._patch(arguments[0], name)
            case ast.Call(func=ast.Name(id=name)) if self._need is Need.AT_START:
                self.block.calls.add(name)
        return _result(path)

    def _use(self, path: str, keyword: str, line: int) -> None:
        if path and self._need > Need.OPTIONAL:
            self.block.uses.append(Use(path, keyword, line, self._need))

    def _mention(self, word: str) -> None:
        if self._need > Need.OPTIONAL:
            self.block.mentions.add(word)


def _is_path(value: str) -> bool:
    return value not in (UNKNOWN, FLAG)


def _result(called: str) -> str:
    """Calling an instance is not calling its class."""
    if not called or called.endswith(CALLED):
        return UNKNOWN
    return called + CALLED


def _either(first: str, second: str) -> str:
    return FLAG if FLAG in (first, second) else UNKNOWN
