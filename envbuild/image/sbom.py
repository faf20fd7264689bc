"""A CycloneDX list of an image's contents."""

import re
from typing import Any
from urllib.parse import quote

from envbuild import __version__
from envbuild.folder.lock import Lock
from envbuild.folder.pins import Pin, Pins

SBOM_MARK = '"name": "envbuild"'


def cyclonedx(lock: Lock, pins: Pins, conda: list[str], dpkg_status: str) -> dict[str, Any]:
    """It has no time or serial number, so one image always gives the same bytes."""
    base = {"type": "container", "name": lock.base_image}
    if lock.base_digest:
        base["version"] = lock.base_digest
    components = [base]
    for pin in sorted(pins.values()):
        components.append(_library(pin.name, pin.version, _format_purl(pin)))
    for link in conda:
        name, version, build = re.sub(r"\.(conda|tar\.bz2)#.*", "", link.rpartition("/")[2]).rsplit("-", 2)
        components.append(_library(name, version, f"pkg:conda/{name}@{version}?build={build}&channel=conda-forge"))
    for stanza in dpkg_status.split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version|Status|Architecture): (.*)", stanza, re.M))
        if fields.get("Status", "").endswith(" installed"):
            purl = f"pkg:deb/debian/{quote(fields['Package'])}@{quote(fields['Version'])}?arch={fields['Architecture']}"
            components.append(_library(fields["Package"], fields["Version"], purl))
    name, _, tag = lock.image.partition(":")
    metadata = {
        "component": {"type": "container", "name": name, "version": tag},
        "tools": {"components": [{"type": "application", "name": "envbuild", "version": __version__}]},
    }
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": metadata,
        "components": components,
    }


def _format_purl(pin: Pin) -> str:
    if pin.version:
        return f"pkg:pypi/{pin.name}@{quote(pin.version)}"
    qualifier = "vcs_url" if pin.url.startswith("git+") else "download_url"
    return f"pkg:pypi/{pin.name}?{qualifier}={quote(pin.url, safe='')}"


def _library(name: str, version: str, purl: str) -> dict[str, str]:
    component = {"type": "library", "name": name}
    if version:
        component["version"] = version
    return component | {"purl": purl, "bom-ref": purl}
