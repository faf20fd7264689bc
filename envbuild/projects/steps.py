"""`steps` in envbuild.toml: the person's own Dockerfile lines."""

import re

from envbuild.core.errors import BadInput
from envbuild.core.secrets import has_issued_token, has_login, has_token, looks_secret
from envbuild.projects.project import Reading
from envbuild.stack.request import CONFIG

_ALLOWED = ("RUN", "ENV", "ARG", "LABEL", "COPY", "ADD", "WORKDIR", "USER", "SHELL", "EXPOSE")


def read_steps(reading: Reading, path: str) -> str:
    text, origin = reading.text(path, f"{CONFIG} (steps)"), reading.shown(path)
    if has_login(text) or has_token(text) or has_issued_token(text):
        raise _holds_a_credential(origin)
    lines = iter(enumerate(text.split("\n"), 1))
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            while line.rstrip().endswith("\\"):
                following = next(lines)[1]
                if following.strip() and not following.lstrip().startswith("#"):
                    line = line.rstrip()[:-1] + following
            for word in re.findall(r"""(?<!\S)\d?<<-?["']?([A-Za-z_]\w*)""", line):
                while next(lines)[1].strip() != word:
                    pass
        except StopIteration:
            message = f"{origin}:{number} does not end, so it would swallow the lines that follow it."
            raise BadInput(message, "Remove its last backslash, or close its here-document.") from None
        _require_allowed(line, f"{origin}:{number}")
    return text.strip("\n")


def _require_allowed(line: str, origin: str) -> None:
    instruction, *words = line.split()
    instruction = instruction.upper()
    if instruction not in _ALLOWED:
        message = f"{origin} starts with {instruction[:40]!r}, which a step of the image cannot."
        raise BadInput(message, f"Use {', '.join(_ALLOWED)}. For another base, give --base-image.")
    if instruction in ("COPY", "ADD") and not re.search(r"\s(--from=|<<|\[?\"?https?://|git@)", line):
        message = f"{origin} copies a file of the project, which the build is not sent."
        fix = "Fetch it with `ADD URL` or `COPY --from=IMAGE`. A job has the project's files in /workspace."
        raise BadInput(message, fix)
    if instruction in ("ENV", "ARG"):
        pairs = re.findall(r"(\w+)=(\S*)", line) or [(name, " ".join(words[1:])) for name in words[:1]]
        if any(looks_secret(name, value.strip("\"'")) for name, value in pairs):
            raise _holds_a_credential(origin)


def _holds_a_credential(origin: str) -> BadInput:
    fix = "Put it in ~/.netrc, and read that with `RUN --mount=type=secret,id=netrc,target=/root/.netrc`."
    return BadInput(f"{origin} holds a credential, which would stay in the image.", fix)
