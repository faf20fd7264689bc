"""The confinement itself. Every file, socket and process that the code reaches for is the test's own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from envbuild.suite.confinement import Policy, run_confined
from tests.support.confinement import AS, contents, needs_confinement
from tests.support.projects import write
from tests.support.running import ROOT, shell

pytestmark = needs_confinement
CALLER = """
import json, sys
from pathlib import Path
from envbuild.suite.confinement import Policy, run_confined
project = Path(sys.argv[1])
ended = run_confined([sys.executable, "-c", sys.argv[2]], project, Policy(project, python=sys.executable))
print(json.dumps(ended))
"""
TRYING = """
import ctypes, glob, os, shutil, socket, subprocess
def read(path):
    try:
        return open(os.path.expanduser(path)).read()
    except OSError:
        return ""
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    write({"home/a project, with: marks/outputs/best.ckpt": "weights", "data/train.csv": "1,2"}, tmp_path)
    folder = tmp_path / "home/a project, with: marks"
    (folder / "data").symlink_to(tmp_path / "data")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return folder


@pytest.fixture(params=["root", "user"])
def confined(request, project):
    def run(code, before=()):
        command = [*before, *AS[request.param], sys.executable, "-c", CALLER, project, TRYING + code]
        status, log = json.loads(shell(*command, cwd=ROOT))
        assert status == 0, log
        return log

    return run


def test_writes_seem_to_work_and_change_nothing(confined, project, tmp_path):
    before, name = contents(tmp_path), f"envbuild-test-{os.getpid()}"
    places = ["~", "/tmp", "/var/tmp", "/dev/shm", sys.prefix]
    code = f"""
print(read("data/train.csv"), read("outputs/best.ckpt"))
shutil.rmtree("outputs")
open("data/train.csv", "w").write("new")
print(read("data/train.csv"), os.path.exists("outputs"))
for place in {places!r}:
    open(os.path.expanduser(place + "/{name}"), "w")
"""
    assert confined(code) == "1,2 weights\nnew False\n"
    assert contents(tmp_path) == before
    assert [place for place in places if Path(place, name).expanduser().exists()] == []


def test_the_rest_of_the_machine_is_read_only(confined):
    places = ["/", "/usr", "/etc", "/sys", "/proc/sys", "/dev/null"]
    assert confined(f"print([p for p in {places} if not os.statvfs(p).f_flag & os.ST_RDONLY])") == "[]\n"


def test_a_mount_inside_the_project_is_read_and_not_changed(confined, project, tmp_path):
    write({"disk/shard": "rows"}, tmp_path)
    (project / "mounted").mkdir()
    script = 'mount --bind "$1" "$2"; shift 2; exec "$@"'
    mounting = ["unshare", "-rm", "sh", "-ec", script, "sh", tmp_path / "disk", project / "mounted"]
    before = contents(tmp_path)
    code = 'print(read("mounted/shard")); os.remove("mounted/shard"); os.remove("outputs/best.ckpt"); open("new", "w")'
    assert confined(code, mounting) == "rows\n"
    assert contents(tmp_path) == before


def test_credentials_cannot_be_read(confined, project, tmp_path, monkeypatch):
    in_home = [".ssh/id_rsa", ".aws/credentials", ".netrc", ".cache/huggingface/token", ".local/share/x", "other/notes"]
    in_project = [".env", "conf/prod.env", ".envrc", "deploy/id_ed25519", "secrets/db", "data/kaggle.json", "gcp.json"]
    in_project += ["auth.toml", ".dvc/config.local", ".streamlit/secrets.toml", ".huggingface/token"]
    write(dict.fromkeys([*in_home, ".local/bin/tool", ".local/lib/library"], "hunter2"), tmp_path / "home")
    write(dict.fromkeys(in_project, "hunter2"), project)
    write({"tls.pem": "BEGIN PRIVATE KEY hunter2", ".git/config": "url = https://me:hunter2@example.invalid"}, project)
    links = {"home": "", "keys": ".ssh", "login": ".netrc", "models": ".cache/huggingface"}
    for name, target in links.items():
        (project / name).symlink_to(tmp_path / "home" / target)
    monkeypatch.setenv("ANYTHING", "hunter2")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(project / "gcp.json"))
    monkeypatch.setenv("PATH", f"{tmp_path}/home/.local/bin:{os.environ['PATH']}")
    paths = [*(f"~/{name}" for name in in_home), *in_project, "tls.pem", ".git/config"]
    paths += ["home/other/notes", "keys/id_rsa", "login", "models/token", "~/.local/bin/tool"]
    code = f"""
ctypes.CDLL(None).umount2(b".env", 2)
print([path for path in {paths} + glob.glob("/proc/*/environ") if "hunter2" in read(path)])
"""
    assert confined(code) == "['~/.local/bin/tool']\n"


def test_code_and_certificates_with_such_names_can_be_read(confined, project):
    files = ["secrets.py", "credentials/__init__.py", ".env.example", "ca.pem", "tokenizer.json", "tokens.txt"]
    write(dict.fromkeys(files, "text"), project)
    assert confined(f"print([path for path in {files} if not read(path)])") == "[]\n"


def test_only_its_own_sockets_can_be_reached(confined, project, monkeypatch):
    monkeypatch.chdir(project)
    abstract = f"\0envbuild-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server("agent", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        code = f"""
own = socket.create_server(("127.0.0.2", 0))
print(socket.socket().connect_ex(own.getsockname()) == 0, socket.socket().connect_ex({port.getsockname()}) == 0)
print([socket.socket(socket.AF_UNIX).connect_ex(name) == 0 for name in ("agent", {abstract!r})])
"""
        assert confined(code) == "True False\n[False, False]\n"


@pytest.mark.parametrize("hangs", [False, True])
def test_no_process_is_left(project, tmp_path, hangs):
    """The pipe gives its end only when every process that holds it has gone."""
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    script = 'exec 3>"$1"; setsid sleep 600 & echo started >&3' + ("; sleep 600" if hangs else "")
    command, policy = ["sh", "-c", script, "sh", str(tmp_path / "pipe")], Policy(project, writable=(tmp_path / "pipe",))
    if hangs:
        with pytest.raises(subprocess.TimeoutExpired):
            run_confined(command, project, policy, seconds=3)
    else:
        assert run_confined(command, project, policy).status == 0
    os.set_blocking(reader, True)
    with open(reader) as pipe:
        assert pipe.read() == "started\n"


def test_a_policy_can_allow_the_network_and_a_folder(project, tmp_path):
    (tmp_path / "cache").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as port:
        code = f"import os, socket; socket.create_connection({port.getsockname()}); open(os.environ['KEPT'], 'w')"
        kept = {"KEPT": str(tmp_path / "cache/model")}
        policy = Policy(project, python=sys.executable, writable=(tmp_path / "cache",), variables=kept, network=True)
        assert run_confined([sys.executable, "-c", code], project, policy) == (0, "")
    assert (tmp_path / "cache/model").exists()


def test_a_policy_can_allow_credentials_and_the_project_is_still_not_changed(project, tmp_path, monkeypatch):
    write({".env": "dotenv"}, project)
    write({"gcp.json": "named"}, tmp_path)
    monkeypatch.setenv("HF_TOKEN", "variable")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "gcp.json"))
    before = contents(tmp_path)
    script = 'echo "$HF_TOKEN" $(cat .env) $(cat "$GOOGLE_APPLICATION_CREDENTIALS"); rm .env'
    ended = run_confined(["sh", "-c", script], project, Policy(project, credentials=True))
    assert ended == (0, "variable dotenv named\n")
    assert contents(tmp_path) == before


def test_it_needs_no_constant_that_condas_older_pythons_lack():
    assert [path.name for path in (ROOT / "envbuild/suite").rglob("*.py") if "os.O_PATH" in path.read_text()] == []
