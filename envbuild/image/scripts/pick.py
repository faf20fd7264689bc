"""pick.py LOCK OUT NAME...: write a lock that has only these packages of another, and none of its comments.

A stage that copies OUT stays cached when the rest of LOCK changes.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path


def picked(lock: str, names: list[str]) -> str:
    uncommented = re.sub(r"(?m)^ *#.*\n", "", lock)
    entries = re.split(r"\n(?=\S)", uncommented.strip())
    return "".join(f"{entry}\n" for entry in entries if entry.startswith("--") or re.split("[= ]", entry)[0] in names)


if __name__ == "__main__":
    out = Path(sys.argv[2])
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(picked(Path(sys.argv[1]).read_text(encoding="utf-8"), sys.argv[3:]), encoding="utf-8")
