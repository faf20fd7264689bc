"""What a started script needs: the imports of its `__main__` block, and the classes that its configs name."""

from pathlib import Path

import pytest

from envbuild.projects.code import Code
from envbuild.projects.entries import find_command_scripts
from envbuild.projects.source_file import Need
from envbuild.projects.tree import read_tree
from tests.support.making import pins
from tests.support.projects import commit, make, write
from tests.support.running import needs_git

MAIN = "\nif __name__ == '__main__':\n    "


def tree(files):
    write(files)
    return read_tree(Path.cwd(), Path.cwd() / "gpu-env")


def needed(files, matrix, line=""):
    reached = Code(tree(files), matrix.imports).reach(["train.py"], line.split())
    return {one.module for one in reached.imports if one.need is Need.AT_START} - {"hydra", "sys"}


@pytest.mark.parametrize(
    ("script", "modules"),
    [
        (f"{MAIN}import a", {"a"}),
        (f"{MAIN}if wanted:\n        import a", set()),
        (
            f"def main():\n    import a\n    fit()\ndef fit():\n    import b\n    main(){MAIN}sys.exit(main())",
            {"a", "b"},
        ),
        (f"def main():\n    import a\ndef other():\n    import b{MAIN}app.run(main)", {"a"}),
        (f"def main():\n    import a\n    if done:\n        return\n    import b{MAIN}main()", {"a"}),
        (f"def main():\n    try:\n        import a\n    except ImportError:\n        pass{MAIN}main()", set()),
        ("def main():\n    import a\nmain()", {"a"}),
        (f"from lib import start{MAIN}start()", {"c"}),
        (f"import lib{MAIN}lib.start()", {"c"}),
        ("import lib", set()),
    ],
)
def test_what_runs_at_once(script, modules, matrix):
    assert needed({"train.py": script, "lib.py": f"def start():\n    import c{MAIN}import d"}, matrix) == modules


HYDRA = {
    "train.py": "import hydra\n@hydra.main(config_path='conf', config_name='train.yaml')\ndef main(config): pass",
    "conf/train.yaml": "defaults:\n- _self_\n- optimiser: lion\n- data: own\n- logger: null\n- experiment: null",
    "conf/optimiser/lion.yaml": "\ufeff_target_: lion_pytorch.Lion\r\n",
    "conf/optimiser/other.yaml": "_target_: other.Optimiser",
    "conf/data/own.yaml": "defaults: [base]\nsets: &sets\n- _target_: own.Data\n- _target_: ${chosen}\nagain: *sets",
    "conf/data/base.yaml": "not: [valid",
    "conf/experiment/big.yaml": "defaults:\n- override /optimiser: other\nreport_to: [tensorboard]",
    "own.py": "import h5py",
}


@pytest.mark.parametrize(
    ("line", "modules"),
    [
        ("", {"lion_pytorch", "h5py"}),
        ("optimiser=other ~data", {"other"}),
        ("experiment=big", {"other", "h5py", "tensorboard"}),
        ("experiment=big report_to=none", {"other", "h5py"}),
    ],
)
def test_only_the_configs_that_hydra_would_compose(line, modules, matrix):
    assert needed(HYDRA, matrix, line) == modules


@pytest.mark.parametrize(
    ("line", "modules"), [("", {"a"}), ("--config b.json", {"b"}), ("--report_to wandb", {"a", "wandb"})]
)
def test_a_config_that_is_given_replaces_the_default(line, modules, matrix):
    script = "parser.add_argument('--config', default='a.yaml')"
    files = {"train.py": script, "a.yaml": "model: {class_path: a.Model}", "b.json": '{"class_path": "b.Model"}'}
    assert needed(files, matrix, line) == modules


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (["torchrun", "--nproc_per_node=2", "./tools/fit.py", "conf.py"], "tools/fit.py"),
        (["sh", "-c", "cd tools && python fit.py"], "tools/fit.py"),
        (["python", "-m", "mine"], "src/mine/__main__.py"),
    ],
)
def test_the_script_that_a_command_runs(command, script):
    files = dict.fromkeys(("tools/fit.py", "conf.py", "src/mine/__main__.py"), "")
    assert [found.path for found in find_command_scripts(command, tree(files)).scripts] == [script]


@needs_git
def test_a_well_known_package_is_locked_and_another_is_named(dated):
    script = f"import torch\nconfig = OmegaConf.load('a.yaml'){MAIN}import yaml"
    commit("2026-03-01", {"train.py": script, "a.yaml": "_target_: rare.Thing", "requirements.txt": "torch"})
    made = make()
    assert "pyyaml" in pins()
    assert "a.yaml imports rare, which no locked package holds" in made["text"]
