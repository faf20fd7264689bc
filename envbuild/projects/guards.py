"""Telling the conditions and handlers by which code adapts to whichever release is installed."""

import ast
import re

_ASKS_WHAT_IS_THERE = re.compile(
    r"(hasattr|getattr|dir|signature|get\w*argspec|find_spec|TYPE_CHECKING|platform|PY[23]\w*)$"
    r"|(?i:.*(version|legacy)|_*has_|(is_)?tf_?v?[12]$|(is_|use_)?(old|new)(_api)?$)"
    r"|(?!is_available$)(?i:.*available)"  # torch.cuda.is_available() asks about the GPU
    r"|(?i:.*_(ge|gt|le|lt|greater|less|at_least)_|.*[a-z]_?\d+_\d+)"
)
_CATCHES_A_MISSING_NAME = re.compile(r"(Import|ModuleNotFound|Attribute|Type)Error|(Base)?Exception")


def words(node: ast.AST) -> list[str]:
    """The variables and attributes in an expression."""
    found = []
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            found.append(part.id)
        elif isinstance(part, ast.Attribute):
            found.append(part.attr)
    return found


def asks_what_is_there(word: str) -> bool:
    """Whether a test asks what is installed, as `hasattr`, `__version__` and `TORCH_1_9` do."""
    return bool(_ASKS_WHAT_IS_THERE.match(word))


def catches_a_missing_name(caught: ast.expr | None) -> bool:
    return caught is None or any(map(_CATCHES_A_MISSING_NAME.fullmatch, words(caught)))


def goes_on_without_a_name(handler: ast.ExceptHandler) -> bool:
    return catches_a_missing_name(handler.type) and not isinstance(handler.body[-1], ast.Raise)
