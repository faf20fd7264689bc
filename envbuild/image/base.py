"""Pinning the base image, and the date of its system packages."""

import datetime
import re
from concurrent.futures import Executor, Future

from envbuild.core.errors import Failed
from envbuild.core.findings import WARN, Finding
from envbuild.core.reference import Reference
from envbuild.core.versions import Platform
from envbuild.folder.environment import PinnedBase
from envbuild.folder.lock import Lock
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.plan import Plan, default_base
from envbuild.world.settings import Settings


class Bases:
    """Asks the registry about each image once, in the background."""

    def __init__(self, platform: Platform, kept: Lock | None, settings: Settings, background: Executor) -> None:
        self._platform, self._kept, self._settings, self._background = platform, kept, settings, background
        self._asked: dict[str, Future[PinnedBase]] = {}

    def start(self, image: str) -> None:
        if image and image not in self._asked:
            self._asked[image] = self._background.submit(pin_base, image, self._platform, self._kept, self._settings)

    def pin(self, image: str) -> PinnedBase:
        self.start(image)
        return self._asked[image].result()


def base_image(plan: Plan, gcc: str, matrix: Matrix) -> str:
    if plan.wanted.request.base_image:
        return plan.wanted.request.base_image
    if base := default_base(plan, gcc, matrix):
        return base.image.format(python=plan.python)
    message = f"No base image in the matrix suits {plan.stack} on Python {plan.python}."
    raise Failed("abi-mismatch", message, "Give --base-image.")


def pin_base(image: str, platform: Platform, kept: Lock | None, settings: Settings) -> PinnedBase:
    reference, name = Reference.parse(image), image.partition("@")[0]
    same = kept and kept.base_image == name and reference.digest in ("", kept.base_digest)
    if kept and same and kept.base_digest:
        return PinnedBase(name, kept.base_digest, kept.system_date)
    today = datetime.datetime.now(datetime.timezone.utc).strftime("%Y%m%dT000000Z")
    if reference.digest:
        return PinnedBase(name, reference.digest, today)
    from envbuild.world import mirrors, registry

    try:
        digest, created = registry.pin(reference, platform, settings, mirrors.engine_mirrors)
    except registry.Unavailable as error:
        message = f"The base image {image} is written by its tag, so it can change between builds ({error})."
        fix = "Run this again where the registry can be reached, or give --base-image with a digest."
        date = kept.system_date if kept and same else today
        return PinnedBase(name, digest="", system_date=date, findings=(Finding("base-unpinned", WARN, message, fix),))
    # Packages older than the base could not be installed over it.
    built = re.fullmatch(r"(\d{4})-(\d\d)-(\d\dT\d\d):(\d\d):(\d\d)[\d.]*Z", created)
    built_at = "".join(built.groups()) + "Z" if built else ""
    return PinnedBase(name, digest, max(today, built_at))


def judge_base(image: str, python: str, matrix: Matrix) -> list[Finding]:
    """From its name alone, so this warns. The build finds out for certain."""
    reference = Reference.parse(image)
    if "alpine" in reference.tag:
        message = f"{image.partition('@')[0]} is Alpine, where wheels for glibc do not load, so the build will fail."
        return [Finding("abi-mismatch", WARN, message, "Give --base-image a Debian or Ubuntu image.")]
    if reference.python not in ("", python):
        message = f"The base has Python {reference.python} and the lock is for {python}, so the build will fail."
        return [
            Finding("python-mismatch", WARN, message, f"Add --python {reference.python}, or give a base with {python}.")
        ]
    for word in reference.tag.split("-"):
        if any(re.fullmatch(row.name, word) for row in matrix.archived):
            message = (
                f"The base is Debian {word}, which has been archived, so the build's apt step will find no packages."
            )
            return [Finding("system-unpinned", WARN, message, "Give --base-image a current Debian release.")]
    return []
