"""The command line. Each command is a module of its own, loaded only when it is used."""

import gc
import importlib
import os
import signal
import sys
from itertools import takewhile

import click

from envbuild import __version__
from envbuild.cli.output import report_error, say
from envbuild.core.errors import BadInput, EnvbuildError, Unknown
from envbuild.core.secrets import redact

COMMANDS = (
    "make",
    "why",
    "check",
    "build",
    "install",
    "bundle",
    "audit",
    "smoke",
    "run",
    "diagnose",
    "doctor",
    "fit",
    "matrix",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"envbuild.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="envbuild")
def envbuild() -> None:
    """Pick a CUDA stack that runs on your GPU, lock it, build it and test it.

    \b
    Examples:
      envbuild make --gpu a100 --framework torch
      envbuild check --gpu 3090 --framework tensorflow==2.2
      envbuild diagnose train.log

    Exit codes: 0 ok or warn, 1 fail, 2 bad input, 3 unknown.
    """


def main() -> None:
    for name in ("SIGTERM", "SIGHUP"):  # so that containers and jobs are removed, as on Ctrl-C
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(errors="backslashreplace")
    gc.set_threshold(50_000)  # start-up makes many objects and no garbage
    sys.setswitchinterval(0.0002)  # or each file that is read waits 5 ms for a thread that is importing
    if sys.argv[1:2] in (["make"], ["install"]):
        from envbuild.cli.repeat import earlier_answer

        if answer := earlier_answer():
            say(answer)
            sys.exit(0)
    status = _run("--json" in takewhile(lambda word: word != "--", sys.argv[1:]))
    gc.freeze()  # or Python spends longer collecting on the way out than `check` spent deciding
    sys.exit(status)


def _run(as_json: bool) -> int:
    """The one place where errors become messages and exit codes."""
    try:
        return int(envbuild.main(prog_name="envbuild", standalone_mode=False) or 0)
    except EnvbuildError as error:
        return report_error(error, as_json)
    except click.ClickException as error:
        error.show()
        if as_json:
            return report_error(BadInput(error.format_message()), as_json)
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        fix = "Check the path, its permissions and the free space."
        return report_error(Unknown("system-error", f"{error}.", fix), as_json)
    except Exception as error:  # Python's own exit code would read as the verdict `fail`
        if os.environ.get("ENVBUILD_DEBUG"):
            raise
        message = f"envbuild has a fault of its own: {type(error).__name__}: {redact(str(error))[:300]}"
        fix = "Please report it. ENVBUILD_DEBUG=1 shows where it happened."
        return report_error(Unknown("internal-error", message, fix), as_json)
