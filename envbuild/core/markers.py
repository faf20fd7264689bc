"""The values with which a requirement's marker is evaluated for an image."""

LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}


def linux_with(cpu: str, python: str) -> dict[str, str]:
    """The image's Python is a late patch release of `python`."""
    return LINUX | {"platform_machine": cpu, "python_version": python, "python_full_version": f"{python}.9"}
