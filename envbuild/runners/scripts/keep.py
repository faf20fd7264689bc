"""keep.py PLAN INIT COMMAND...: run a command under init.py's text, then save what would go with the container.

PLAN is JSON: the job's `name`, the `folders` to watch, patterns of paths `passed_over`, and `places` that last.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import sys
from fnmatch import fnmatchcase


def main(plan_text: str, init_text: str, command: list[str]) -> int:
    plan = json.loads(plan_text)
    places = [place for place in plan["places"] if os.path.isdir(place) and os.access(place, os.W_OK | os.X_OK)]
    if not places:
        say(f"The job did not start: user {os.getuid()} cannot write to {' or '.join(plan['places'])}.")
        say("Let that user write there, or add --discard-files.")
        return 2
    node = os.environ.get("JOB_COMPLETION_INDEX")
    saved = os.path.join(places[0], f"{plan['name']}-{node}" if node else plan["name"])

    before = list_files(plan["folders"], plan["passed_over"])
    init: dict = {"__name__": "init"}  # type: ignore[type-arg]
    exec(init_text, init)  # in this process, since it must be process 1
    status = int(init["main"](command))
    after = list_files(plan["folders"], plan["passed_over"])

    written = [path for path in after if after[path] != before.get(path)]
    written.sort(key=lambda path: after[path][1], reverse=True)  # the newest first, since a stop allows little time
    failed = [path for path in written if not save(path, saved + path)]
    if len(failed) < len(written):
        say(f"What the job wrote outside its mounts is saved in {saved}.")
    return status or (1 if failed else 0)


def list_files(folders: list[str], passed_over: list[str]) -> dict[str, tuple[int, int]]:
    """The size and the time of the last change of each file and link."""
    found = {}
    waiting = list(folders)
    while waiting:
        path = waiting.pop()
        if any(fnmatchcase(path, pattern) for pattern in passed_over):
            continue
        try:
            facts = os.lstat(path)
            if stat.S_ISDIR(facts.st_mode):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
            elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                found[path] = (facts.st_size, facts.st_ctime_ns)
        except (FileNotFoundError, PermissionError):  # it has just gone, or is another user's
            continue
    return found


def save(path: str, copy: str) -> bool:
    try:
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copyfile(path, f"{copy}.partial", follow_symlinks=False)
        os.replace(f"{copy}.partial", copy)
    except OSError as error:
        say(f"{path} could not be saved: {error}")
        return False
    return True


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
