"""What every command reports: findings, and the verdict and exit code that follow from them.

This file is copied into environment folders, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

OK, WARN, UNKNOWN, FAIL = "ok", "warn", "unknown", "fail"
RANK = {OK: 0, WARN: 1, UNKNOWN: 2, FAIL: 3}
EXIT_CODES = {OK: 0, WARN: 0, FAIL: 1, UNKNOWN: 3}
EXIT_BAD_INPUT = 2


class Finding(NamedTuple):
    cause: str
    severity: str
    message: str
    fix: str = ""

    def text(self) -> str:
        lines = [f"{self.severity}: {self.message} [{self.cause}]"]
        return "\n".join(lines + ["  " + line for line in self.fix.splitlines()])


def verdict(findings: Iterable[Finding]) -> str:
    return max((finding.severity for finding in findings), key=RANK.__getitem__, default=OK)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Most important first, without repeats."""
    return sorted(dict.fromkeys(findings), key=lambda finding: -RANK[finding.severity])


def as_json(findings: Iterable[Finding], **more: Any) -> dict[str, Any]:
    """The result object that `--json` prints."""
    ordered = ranked(findings)
    return {"verdict": verdict(ordered), "findings": [dict(f._asdict()) for f in ordered], **more}
