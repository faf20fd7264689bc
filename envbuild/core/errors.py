"""Reasons to stop a command. The command line turns each into a finding and an exit code."""

from typing import Any

from envbuild.core.findings import EXIT_BAD_INPUT, EXIT_CODES, FAIL, UNKNOWN, Finding


class EnvbuildError(Exception):
    severity = FAIL
    exit_code = EXIT_CODES[FAIL]
    plan: dict[str, Any] | None = None  # if one was chosen before this happened

    def __init__(self, cause: str, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.finding = Finding(cause, self.severity, message, fix)


class Failed(EnvbuildError):
    """The work ran and showed that the environment does not work."""


class Unknown(EnvbuildError):
    """Could not tell, or could not finish."""

    severity = UNKNOWN
    exit_code = EXIT_CODES[UNKNOWN]


class BadInput(EnvbuildError):
    severity = UNKNOWN
    exit_code = EXIT_BAD_INPUT

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__("bad-input", message, fix)
