"""The ways in which uv fails, told apart by what it prints."""

import re

from envbuild.core.errors import EnvbuildError, Failed, Unknown
from envbuild.resolve.resolve_input import ResolveInput

_UNREACHABLE = (
    r"Failed to (fetch|download `|read `--find-links`)|error sending request|Request failed|could not be queried"
    r"|network was disabled|Git operation failed|returned a 403"
)
_UNWRITABLE = r"Failed to initialize cache|Permission denied|Read-only file system|No space left|quota exceeded"


class NoSolution(Failed):
    def __init__(self, explanation: str, question: ResolveInput | None = None) -> None:
        super().__init__("unresolvable", f"The requirements cannot all be met.\n{explanation}")
        self.explanation, self.question = explanation, question
        built = re.search(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`", explanation)
        self.unbuildable = (built[1], built[2]) if built else None


class Unreachable(Unknown):
    def __init__(self, lines: list[str]) -> None:
        self.said = "\n".join(dict.fromkeys([*lines[:2], *lines[-1:]]))
        fix = "Check the network, proxy and login, or name a mirror in UV_DEFAULT_INDEX or PIP_INDEX_URL."
        super().__init__("index-unreachable", f"A package index is out of reach.\n{self.said}", fix)


def classify_error(output: str) -> EnvbuildError:
    lines = [
        re.sub(r"^[\s\u00d7\u2500-\u25ff]*(error: |[Cc]aused by: |cause: )?", "", line) for line in output.splitlines()
    ]
    lines = [line for line in lines if line and not line.startswith(("warning:", "No solution found"))]
    shown = lines if len(lines) <= 30 else [*lines[:15], "...", *lines[-15:]]
    explanation = "\n".join(shown)
    if re.search(_UNREACHABLE, output) and not re.search("Hash mismatch|No space left|quota exceeded", output):
        return Unreachable(lines)
    if re.search(_UNWRITABLE, output) and not re.search("Failed to (download and )?build", output):
        fix = "Make room there, or name a folder that you can write in UV_CACHE_DIR."
        return Unknown("cannot-write", f"uv cannot write its files.\n{explanation}", fix)
    return NoSolution(explanation)
