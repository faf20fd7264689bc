"""What a statement binds a name to, as far as one file tells."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envbuild.measure.names.skeleton import ANY, attributes_set

Function = ast.FunctionDef | ast.AsyncFunctionDef
_PROPERTIES = ("property", "setter", "getter", "deleter", "cache_readonly", "lazy_attribute")
_WITHOUT_EFFECT = ("staticmethod", "classmethod", "abstractmethod", "dataclass")


class Signature(NamedTuple):
    keywords: frozenset[str]
    takes_any: bool
    decorators: tuple[str, ...] = ()
    mentioned: frozenset[str] = frozenset()  # in the decorators' arguments, where a renamed keyword lives on
    returns: str = ""


class Imported(NamedTuple):
    module: str
    name: str = ""  # empty for the module itself


class Alias(NamedTuple):
    dotted: str


class Class(NamedTuple):
    bases: tuple[str, ...]  # empty text for one that is computed
    members: dict[str, Signature | None]
    maybe: set[str]  # what its methods assign, and what it only annotates
    fields: Signature | None  # of a dataclass
    has_metaclass: bool
    decorators: tuple[str, ...]


Definition = Signature | Imported | Alias | Class | None  # None for a value of which nothing is known


def dotted_name(node: ast.expr) -> str:
    """Empty unless the expression is like `a.b.c`."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def bound_names(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            yield from bound_names(element)


def _decorator_names(decorators: Iterable[ast.expr]) -> tuple[str, ...]:
    names = []
    for node in decorators:
        function = node.func if isinstance(node, ast.Call) else node
        names.append(dotted_name(function))
    return tuple(names)


def _mentioned(decorators: Iterable[ast.expr]) -> frozenset[str]:
    words = set()
    for decorator in decorators:
        if not isinstance(decorator, ast.Call):
            continue
        for node in ast.walk(decorator):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                words.add(node.value)
            elif isinstance(node, ast.keyword) and node.arg:
                words.add(node.arg)
    return frozenset(words)


def read_function(node: Function, is_method: bool = False) -> Signature | None:
    """None for a property, and for an overload, which is only one of the ways to call it."""
    keywords = [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]
    decorators = _decorator_names(node.decorator_list)
    if any(name.endswith((*_PROPERTIES, "overload")) for name in decorators):
        return None
    if is_method and node.args.args and not node.args.posonlyargs and "staticmethod" not in decorators:
        keywords.pop(0)
    decorators = tuple(name for name in decorators if not name.endswith(_WITHOUT_EFFECT))
    takes_any = node.args.kwarg is not None
    return Signature(frozenset(keywords), takes_any, decorators, _mentioned(node.decorator_list), _returned(node))


def _returned(function: Function) -> str:
    if isinstance(function.returns, ast.Constant):
        return str(function.returns.value)
    return dotted_name(function.returns) if function.returns else ""


def read_class(node: ast.ClassDef) -> Class:
    members: dict[str, Signature | None] = {}
    maybe: set[str] = set()
    fields = set()
    for statement in _flattened(node.body):
        if isinstance(statement, Function):
            members[statement.name] = read_function(statement, is_method=True)
            maybe.update(_assigned_in(statement).split())
        elif isinstance(statement, ast.ClassDef):
            members[statement.name] = None
        elif isinstance(statement, ast.Assign):
            names = [name for target in statement.targets for name in bound_names(target)]
            members.update(dict.fromkeys(names, members.get(dotted_name(statement.value))))
            if names == ["__slots__"]:
                maybe.update(str(item.value) for item in ast.walk(statement.value) if isinstance(item, ast.Constant))
            elif not names:
                maybe.add(ANY)
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            maybe.add(statement.target.id)
            if _is_field(statement):
                fields.add(statement.target.id)
            if statement.value and not isinstance(statement.value, ast.Call):
                members[statement.target.id] = None
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            members.update({alias.asname or alias.name: None for alias in statement.names})
        elif isinstance(statement, ast.For):
            maybe.add(ANY)
    decorators = _decorator_names(node.decorator_list)
    dataclass_fields = None
    if any(name.endswith("dataclass") for name in decorators):
        dataclass_fields = Signature(frozenset(fields), takes_any=False, mentioned=_mentioned(node.decorator_list))
    metaclasses = [dotted_name(keyword.value) for keyword in node.keywords if keyword.arg == "metaclass"]
    return Class(
        bases=tuple(name for base in node.bases for name in _base_names(base)),
        members=members,
        maybe=maybe,
        fields=dataclass_fields,
        has_metaclass=any(not name.endswith("ABCMeta") for name in metaclasses),
        decorators=tuple(name for name in decorators if not name.endswith(_WITHOUT_EFFECT)),
    )


def _flattened(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try):
            yield from _flattened(statement.orelse + statement.body)
        else:
            yield statement


def _assigned_in(method: Function) -> str:
    first = method.body[0]
    if len(method.body) == 1 and isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant):
        return str(first.value.value)
    return attributes_set(ast.unparse(method))  # the file was parsed with its bodies


def _is_field(statement: ast.AnnAssign) -> bool:
    annotation = statement.annotation
    if isinstance(annotation, ast.Subscript):
        annotation = annotation.value
    if dotted_name(annotation).endswith("ClassVar"):
        return False
    options = statement.value.keywords if isinstance(statement.value, ast.Call) else []
    return not any(option.arg == "init" and ast.unparse(option.value) == "False" for option in options)


def _base_names(base: ast.expr) -> list[str]:
    if isinstance(base, ast.Subscript):
        return [dotted_name(base.value)]
    if isinstance(base, ast.Call) and dotted_name(base.func).endswith("with_metaclass") and base.args:
        metaclass, *bases = map(dotted_name, base.args)
        return bases if metaclass.endswith("ABCMeta") else [*bases, ""]
    return [dotted_name(base)]
