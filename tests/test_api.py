import json
import re
from pathlib import Path

import pytest

from envbuild import api
from tests.support.index import wheel
from tests.support.making import HEADLINE, make
from tests.support.running import FIXTURES, PINNED_BASE, ROOT, result


def test_it_returns_what_json_prints(small):
    checked = api.check("a100", "torch==1.12.1", driver=535, cuda=None)
    assert checked.items() <= result("check", "--gpu", "a100", "--framework", "torch==1.12.1", "--driver", 535).items()
    assert api.make("a100", "torch", driver="580", base_image=PINNED_BASE).items() <= make(*HEADLINE).items()


def test_paths_drift_and_upgrades(small, index):
    Path("r.txt").write_text("filelock\n")
    api.make("a100", "torch", requirements=Path("r.txt"), out=Path("env"), base_image=PINNED_BASE)
    index.add("simple", wheel("numpy", "2.4.0"), wheel("filelock", "4.0"))
    assert [change["name"] for change in api.make(out="env", upgrade=["numpy"])["moved"]] == ["numpy"]
    assert api.make(out="env", locked=True)["verdict"] == "ok"
    Path("r.txt").write_text("numpy<2\n")
    assert api.make(out="env", locked=True)["verdict"] == "fail"


@pytest.mark.parametrize("options", [{"requirements": ["r.txt"]}, {"os": "macos"}, {"python": 3.10}, {"drivr": "535"}])
def test_what_check_cannot_use_is_refused_and_not_ignored(options):
    with pytest.raises(api.BadInput):
        api.check("a100", "torch", **options)


def test_the_example_in_the_manual(small, capsys, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.S)
    exec(example.replace("pypi_only=True", f"pypi_only=True, base_image={PINNED_BASE!r}"))
    assert capsys.readouterr().out.startswith("fail envbuild make")
    assert Path("gpu-env/Dockerfile").exists()


def test_audit_and_smoke_return_what_json_prints():
    library = FIXTURES / "libraries/plain.so"
    printed = result("audit", library, "--gpu", "h100")
    assert json.loads(json.dumps(api.audit(library, "h100"))).items() <= printed.items()
    assert printed["findings"]
    smoked = api.smoke(on="local", image="a:1", engine="no-such-engine")
    assert smoked.items() <= result("smoke", "--image", "a:1", "--engine", "no-such-engine").items()
    assert smoked["verdict"] == "unknown"


def test_build_reports_a_missing_engine_and_refuses_a_slip(small):
    make(*HEADLINE)
    assert api.build(engine="no-such-engine")["findings"][0]["cause"] == "no-engine"
    with pytest.raises(api.BadInput, match="takes no"):
        api.build(tag="a:1")
