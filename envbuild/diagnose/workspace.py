"""What is known of the project that `diagnose` is run in."""

from typing import NamedTuple


class FolderLimit(NamedTuple):
    """The release of a framework that the project comes to."""

    framework: str
    version: str
    source: str  # the file that says so
    required_by: tuple[str, ...] = ()


class NearbyFolder(NamedTuple):
    files: tuple[str, ...] = ()  # its dependency files
    held: tuple[FolderLimit, ...] = ()
    gpus: tuple[str, ...] = ()  # that its environment folder was made for

    def holds(self, framework: str) -> FolderLimit | None:
        return next((held for held in self.held if held.framework == framework), None)
