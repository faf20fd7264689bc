"""`why`, for a folder with one environment or several."""

from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.folder.store import require_lock
from envbuild.folder.why import Why, explain


def why(package: str, folder: Path) -> dict[str, Why]:
    """The explanation for each subfolder. The key is empty for a folder that is one environment."""
    members = require_lock(folder).environments or ("",)
    answers = {member: explain(canonicalize_name(package), folder / member) for member in members}
    found = {member: answer for member, answer in answers.items() if answer}
    if not found:
        raise BadInput(f"{package} is not in the lock of {folder}.", "requirements.lock lists its packages.")
    return found
