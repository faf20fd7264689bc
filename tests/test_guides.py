"""The guides' commands, but for those that download a framework. tests/full/test_examples.py runs those too."""

import shutil

import pytest

from tests.support.guides import GUIDES, follow, steps
from tests.support.running import PINNED_BASE

FROM_A_FREEZE = "--from $(printf 'jax==0.10.0\\noptax==0.2.6' > freeze; echo freeze)"


def marked(guide):
    return pytest.param(guide, marks=[pytest.mark.slow] if guide.stem in ("old-repository", "team") else [])


@pytest.mark.index
@pytest.mark.parametrize("guide", list(map(marked, GUIDES)), ids=lambda guide: guide.stem)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path):
    light = [step for step in steps(guide) if not step.downloads_a_framework]
    light = [step._replace(command=step.command.replace("--from working", FROM_A_FREEZE)) for step in light]
    if any(step.command.startswith("git ") for step in light) and not shutil.which("git"):
        pytest.skip("needs git")
    assert any(step.shown for step in light)
    follow(light, tmp_path, lambda _: PINNED_BASE)
