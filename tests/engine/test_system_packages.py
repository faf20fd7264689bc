"""image/system.sh with the real apt, against a snapshot archive on loopback."""

import hashlib
import os
import subprocess

import pytest

from envbuild.image.errors import build_error
from envbuild.matrix.locate import PACKAGE
from tests.support.running import shell

pytestmark = pytest.mark.engine
DATE = "20260101T000000Z"
CONTROL = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: Nobody\nDescription: a package\n"
# The archive is not signed, and the waits are printed and not spent.
PREPARE = """
echo 'Acquire::AllowInsecureRepositories 1; APT::Get::AllowUnauthenticated 1; Acquire::Retries::Delay false;' \
    > /etc/apt/apt.conf.d/test
printf '#!/bin/sh\necho slept $1' > /usr/local/bin/sleep; chmod +x /usr/local/bin/sleep
"""


@pytest.fixture
def archive(index, tmp_path):
    (tmp_path / "greeting/DEBIAN").mkdir(parents=True, mode=0o755)
    (tmp_path / "greeting/DEBIAN/control").write_text(CONTROL)
    (tmp_path / "greeting/greeting").write_text("hello\n")
    shell("dpkg-deb", "--build", tmp_path / "greeting", tmp_path / "greeting.deb")
    package = (tmp_path / "greeting.deb").read_bytes()
    listing = f"{CONTROL}Filename: greeting.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    listed = f"{hashlib.sha256(listing.encode()).hexdigest()} {len(listing)}"
    names = [f"main/binary-{cpu}/Packages" for cpu in ("amd64", "arm64")]
    release = "Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n" + "".join(f" {listed} {name}\n" for name in names)
    for folder, suite in (("debian", ""), ("debian", "-updates"), ("debian-security", "-security")):
        index.files[f"/{folder}/{DATE}/greeting.deb"] = package
        index.files[f"/{folder}/{DATE}/dists/bookworm{suite}/Release"] = release.encode()
        index.files |= {f"/{folder}/{DATE}/dists/bookworm{suite}/{name}": listing.encode() for name in names}
    return index


def install(archive, base_made="2025-06-01 UTC"):
    script = f"{PREPARE}touch -d '{base_made}' /var/lib/dpkg/status; cat > /system.sh; sh /system.sh {DATE} greeting"
    script += " && cat /greeting /etc/envbuild/system-packages"
    command = ["docker", "run", "--rm", "-i", "--network", "host", "--env", f"APT_MIRROR={archive.url}"]
    command += [os.environ["ENVBUILD_TEST_BASE"], "sh", "-c", script]
    text = (PACKAGE / "image/scripts/system.sh").read_text()
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_a_rate_limit_is_waited_out(archive):
    refusals = [429] * 6  # apt itself asks four times
    archive.fault = lambda path: refusals.pop() if refusals and path.endswith(".deb") else None
    done = install(archive)
    assert done.returncode == 0, done.stderr
    assert "slept 10\n" in done.stdout
    assert done.stdout.endswith(f"hello\nsnapshot {DATE} {archive.url}\n")


def test_a_mirror_that_keeps_refusing_is_not_replaced_and_the_advice_names_the_way_out(archive):
    archive.fault = lambda path: 429 if path.endswith(".deb") else None
    done = install(archive)
    assert done.returncode == 1
    assert "slept 160" in done.stdout
    finding = build_error(done.stderr, ()).finding
    assert finding.cause == "build-unfinished"
    assert "--apt-mirror base" in finding.fix


def test_a_base_that_is_newer_than_the_date_moves_the_date(archive):
    done = install(archive, base_made="2026-03-04 05:06:07 UTC")
    assert "/debian-security/20260304T050607Z/dists/bookworm-security/InRelease" in archive.requests
    assert done.returncode == 1
    assert "out of reach" in done.stderr
    assert "slept" not in done.stdout
