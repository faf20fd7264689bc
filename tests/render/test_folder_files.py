import re
from pathlib import Path

from envbuild import __version__
from envbuild.folder.lock import fingerprint
from envbuild.render.scripts import without_comments
from envbuild.render.templates import load_templates
from tests.support.index import sdist, wheel
from tests.support.making import HEADLINE, make


def test_only_the_files_that_the_image_can_install_are_hashed(small, index):
    tags = ["cp312-cp312-manylinux_2_17_x86_64", "cp311-cp311-manylinux_2_17_x86_64", "cp312-cp312-win_amd64"]
    wheels = [wheel("filelock", "4.0", tag=tag) for tag in [*tags, "cp312-cp312-manylinux_2_17_aarch64"]]
    index.add("simple", *wheels, sdist("filelock", "4.0", {"setup.py": ""}))
    make(*HEADLINE)
    entry = re.search(r"^filelock==4.0(.*?)# via", Path("gpu-env/requirements.lock").read_text(), re.S | re.M)[1]
    assert re.findall(r"sha256:(\w+)", entry) == [index.hashes[f"/simple/{wheels[0][0]}"]]


def test_a_reworded_installer_is_copied_as_the_same_file():
    source = load_templates().copied["image/install.py"]
    reworded = source.replace("Installs Python", "Puts in\n\nPython").replace(
        "import os\n", "# why\nimport os  # how\n"
    )
    assert reworded != source
    assert without_comments(reworded) == without_comments(source)
    assert without_comments(source.replace("--no-deps", "--deps")) != without_comments(source)


def test_the_folders_uv_stays_until_an_upgrade(small):
    make(*HEADLINE)
    installer, lock = Path("gpu-env/locks/installer.lock"), Path("gpu-env/envbuild.lock")
    shipped, older = installer.read_text(), "uv==0.11.0 --hash=sha256:00\n"
    installer.write_text(older)
    lock.write_text(lock.read_text().replace(fingerprint(shipped), fingerprint(older)))
    assert make()["exit"] == 0
    assert installer.read_text() == older
    assert make("--upgrade")["exit"] == 0
    assert installer.read_text() == shipped
    assert f'written_by = "envbuild {__version__}"' in lock.read_text()


def test_a_teams_own_readme_stays(small):
    make(*HEADLINE)
    assert len(Path("gpu-env/README.md").read_text().splitlines()) <= 10
    Path("gpu-env/README.md").write_text("Ours.\n")
    assert make()["exit"] == 0
    assert make("--locked")["exit"] == 0
    assert Path("gpu-env/README.md").read_text() == "Ours.\n"
