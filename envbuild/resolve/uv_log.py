"""What uv's resolver says of its own work, which its output leaves out."""

import re

LEVEL = "uv_resolver::resolver=debug"
_LINE = re.compile(r"^DEBUG .*\n?", re.M)


def without_log(said: str) -> str:
    return _LINE.sub("", said)


def never_found(log: str) -> list[str]:
    """The packages that uv looked for and found no release of. It says no more when an index refuses it."""
    found = set(re.findall(r"Selecting: ([\w.-]+)", log))
    sought = re.findall(r"No compatible version found for: ([\w.-]+)", log)
    return [name for name in dict.fromkeys(sought) if name not in found]
