"""Why an image's build failed, from the end of its output."""

import json
import re

from envbuild.core.errors import EnvbuildError, Failed, Unknown
from envbuild.core.findings import Finding
from envbuild.suite.main import EVENT

_NETWORK = (
    r"Failed to (fetch|download)|Temporary failure|Could not resolve|no such host|dial tcp|could not be downloaded"
    r"|failed to resolve source|pull access denied|certificate|no space left|exec format error"
)


def build_error(tail: str, errors: tuple[str, ...]) -> EnvbuildError:
    event = re.search(rf'{EVENT}(\{{"finding": .*\]\}})$', tail, re.M)
    finding = Finding(*json.loads(event[1])["finding"]) if event else None
    if "CPU shows no AVX" in tail and (not finding or finding.cause == "import-failed"):
        message = (
            "The image's imports failed on a CPU that shows no AVX, as under emulation. That may be the only cause."
        )
        return Unknown("imports-unproven", message, "Build on an x86-64 machine, or add --no-check.")
    if finding:
        return Failed(finding.cause, finding.message, finding.fix)
    # Folders that an earlier release wrote print only the text.
    if checked := re.search(r"fail: (.*) \[([\w-]+)\]$", tail, re.M):
        return Failed(checked[2], checked[1], "Run `envbuild make` on the folder again.")
    lines = [
        re.sub(r"^#\d+ [\d.]+ ", "", line) for line in tail.splitlines() if line.strip() and not line.startswith("---")
    ]
    quoted = "\n".join(list(dict.fromkeys(lines))[-12:])
    if re.search(r"Hash mismatch|has the hash|DO NOT MATCH THE HASHES", tail):
        return Failed(
            "hash-mismatch",
            f"A download is not the file that was locked.\n{quoted}",
            "Find out why before you lock again.",
        )
    if "The snapshot archive is out of reach" in tail:
        fix = "Try later, give --apt-mirror a mirror of it, or take today's packages with --apt-mirror base."
        return Unknown("build-unfinished", f"Debian's snapshot archive did not give the packages.\n{quoted}", fix)
    if unknown := re.search(r"E: (?:Unable to locate package (\S+)|Package '(\S+)' has no installation)", tail):
        message = f"The base has no system package called {unknown[1] or unknown[2]}."
        return Failed("build-failed", message, "Correct `system` or `steps` in envbuild.toml, and run `envbuild make`.")
    if re.search(_NETWORK, tail):
        fix = (
            "Check the network, proxy, logins and disk space. An image for another CPU needs QEMU. "
            "--network host may help."
        )
        return Unknown("build-unfinished", f"The build could not finish.\n{quoted}", fix)
    return Failed("build-failed", "\n".join(["The build failed.", *(errors or [quoted])]))
