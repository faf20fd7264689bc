"""Corrects version ranges such as `>=3.` in a setup.py, which setuptools and installers once let pass and now refuse.

A build that needs it gets this file as its `sitecustomize`, so it needs only Python 3.7 and setuptools.
"""

from __future__ import annotations

import re
from importlib import import_module
from typing import Any


def corrected(value: Any) -> Any:
    """A requirement, or a list or table of them."""
    if isinstance(value, dict):
        return {extra: corrected(lines) for extra, lines in value.items()}
    if isinstance(value, str):
        return re.sub(r"((?:[<>]=?|~=)\s*\d+(?:\.\d+)*)\.\*?(?![\w.*])", r"\1", value)
    return [corrected(line) for line in value]


def correct_setup() -> None:
    setuptools: Any = import_module("setuptools")
    original = setuptools.setup

    def setup(**arguments: Any) -> Any:
        for key in ("install_requires", "extras_require", "tests_require", "python_requires"):
            if arguments.get(key):
                arguments[key] = corrected(arguments[key])
        return original(**arguments)

    setuptools.setup = setup


if __name__ == "sitecustomize":
    correct_setup()
