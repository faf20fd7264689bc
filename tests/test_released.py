"""What earlier releases promised. Add to these fixtures, and never change them."""

import json
import shutil
from pathlib import Path

import pytest

from envbuild.cli import envbuild
from tests.support.index import wheel
from tests.support.making import make, pins
from tests.support.running import FIXTURES, run

RELEASED = FIXTURES / "released"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda folder: folder.name)
def test_a_folder_opens_and_keeps_its_pins(folder, small, index):
    shutil.copytree(folder, "gpu-env")
    index.add("simple", wheel("numpy", "2.4.0"))
    made = make()
    assert (made["verdict"], made["moved"]) == ("ok", [])
    assert pins() == pins(folder)
    assert make("--locked")["exit"] == 0
    assert Path("gpu-env/envbuild.toml").read_text() == (folder / "envbuild.toml").read_text()


@pytest.mark.parametrize(("name", "flags"), INTERFACE["flags"].items())
def test_a_commands_flags_stay(name, flags):
    command = envbuild
    for word in name.split():
        command = command.get_command(None, word)
    assert set(flags.split()) <= {flag for parameter in command.params for flag in parameter.opts}


def fields(value, prefix=""):
    if isinstance(value, list):
        return {field for item in value for field in fields(item, prefix)}
    named = value.items() if isinstance(value, dict) else ()
    return {field for key, item in named for field in {prefix + key} | fields(item, f"{prefix}{key}.")}


def json_fields(line):
    words = [word.replace("FIXTURES", str(FIXTURES)) for word in line.split()]
    answer = run(*words, "--json", stdin=b"A100, torch 1.12.1", env={"CUDA_VISIBLE_DEVICES": "-1"})
    return fields(json.loads(answer.stdout))


@pytest.mark.parametrize(("line", "promised"), INTERFACE["fields"].items())
def test_json_fields_stay(line, promised, small, nvidia_smi):
    nvidia_smi(("Tesla T4", "580.65.06", "15360"))
    assert set(promised.split()) <= json_fields(line)
