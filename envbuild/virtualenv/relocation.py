"""Mending the commands of a virtual environment that was moved or copied. Each names its Python by the full path."""

import os
import re
import shlex
from pathlib import Path

# pip and uv write the second form for a path that is long or holds a space.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' (?P<quoted>.+) \"\$0\" \"\$@\"\n' '''\n|#!(?P<plain>/\S+)\n")


def relocate_scripts(venv: Path, earlier: str) -> None:
    for script in (venv / "bin").iterdir():
        if script.is_symlink() or not script.is_file():
            continue
        with script.open("rb") as file:
            shebang = _SHEBANG.match(file.read(8192))
        if not shebang:
            continue
        words = shlex.split(os.fsdecode(shebang["quoted"])) if shebang["quoted"] else [os.fsdecode(shebang["plain"])]
        python = Path(words[0])
        was_ours = python.parent.resolve() == Path(earlier, "bin").resolve() or not python.exists()
        if python.name.startswith("python") and was_ours:
            command = shlex.join([str(venv / "bin/python"), *words[1:]])
            start = os.fsencode(f"#!/bin/sh\n'''exec' {command} \"$0\" \"$@\"\n' '''\n")
            mended = script.with_name(f".{script.name}.new")
            mended.write_bytes(start + script.read_bytes()[shebang.end() :])
            mended.chmod(script.stat().st_mode)
            mended.replace(script)
