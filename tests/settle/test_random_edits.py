"""A project is edited at random, and made after each edit."""

import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from envbuild.core.versions import within
from envbuild.workflows.why import why
from tests.settle.conftest import RELEASES
from tests.support.making import contents, make_here, pins
from tests.support.projects import TRAINS, write
from tests.support.running import needs_git
from tests.support.settling import manifest, start, uv_lock

pytestmark = [needs_git, pytest.mark.usefixtures("project")]
PINS = st.sampled_from(
    [*((name, release) for name, release, _, _ in RELEASES), ("torch", "1.12.1"), ("torch", "2.10.0")]
)
NAMES = PINS.map(lambda pin: pin[0])
EXAMPLES = int(os.environ.get("ENVBUILD_TEST_EXAMPLES", "3"))


class Editing(RuleBasedStateMachine):
    @initialize(pin=PINS, day=st.sampled_from(["2022-09-01", "2024-06-01"]))
    def commit_and_make(self, pin, day):
        os.chdir(tempfile.mkdtemp(dir=Path.cwd().parent))
        self.lines, self.imports = {"torch": "torch", pin[0]: "==".join(pin)}, set()
        self.image = start(files={"pyproject.toml": manifest(*self.lines.values())}, day=day)["image"]

    @rule(pin=PINS, operator=st.sampled_from(["", "==", ">=", "<="]))
    def add_or_pin(self, pin, operator):
        self.lines[pin[0]] = operator.join(pin) if operator else pin[0]
        self.edit()

    @rule(name=NAMES)
    def remove(self, name):
        self.lines.pop(name, None)
        self.edit()

    @rule(name=st.sampled_from(["einops", "tqdm", "pandas", "os"]))
    def add_or_remove_an_import(self, name):
        self.imports ^= {name}
        self.edit()

    @rule(pin=PINS)
    def relock(self, pin):
        write({"uv.lock": uv_lock(**pins() | dict([pin]))})
        self.edit()

    @rule(data=st.data())
    def upgrade(self, data):
        name = data.draw(st.sampled_from(["", *sorted(pins())]))
        self.make("--upgrade", name, freed=[name] if name else list(pins()))

    @rule(gpu=st.sampled_from(["a100", "v100", "h100", "rtx5090"]))
    def change_the_gpu(self, gpu):
        self.make("--gpu", gpu)

    def edit(self):
        code = "".join(f"import {name}\n" for name in sorted(self.imports))
        write({"pyproject.toml": manifest(*self.lines.values()), "train.py": TRAINS.format(code)})
        image, is_drift = self.image, make_here("--locked")["exit"] != 0
        made = self.make()
        assert is_drift == (made["exit"] != 0 or self.image != image)

    def make(self, *options, freed=()):
        before = contents()
        made = make_here(*options)
        if made["exit"]:
            assert made["exit"] == 1, made["text"]
            assert contents() == before
            return made
        self.image, written = made["image"], contents()
        for move in made["moved"]:
            if move["from"] and move["to"] and move["name"] not in freed:
                assert_explained(move)
        assert make_here("--locked")["exit"] == 0
        assert make_here()["causes"] == made["causes"]
        assert contents() == written
        return made


def assert_explained(move):
    """`why` names a range that the old release is outside of, or the GPU."""
    name, answer = move["name"], why(move["name"], Path("gpu-env"))[""]
    reasons = [*answer.required_by, *answer.held_by]
    ranges = [found for reason in reasons for found in re.findall(rf"\b{name}([<>=][^\s:]+)", reason.text)]
    is_outside = any(not within(move["from"], versions) for versions in ranges)
    assert is_outside or any(reason.source == "gpu" for reason in answer.held_by), (move, reasons)


@pytest.mark.slow
def test_a_second_make_changes_nothing_locked_agrees_and_every_move_has_its_reason():
    few = settings(max_examples=EXAMPLES, stateful_step_count=7, phases=[Phase.generate])
    run_state_machine_as_test(Editing, settings=few)
