"""A real package index on loopback, laid out like PyTorch's, and the wheels to put on it."""

import base64
import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from tests.support.running import FIXTURES

PLACEHOLDER = "/opt/placeholder_placeholder"
_SIGN_IN = b'<html><form action="/sso"><input type="password"></form><a href="/help">Help</a></html>'


def wheel(name, version, requires=(), files=None, tag="py3-none-any", extras=()):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Provides-Extra: {extra}\n" for extra in extras)
    members = {
        **(files or {f"{name.replace('-', '_')}/__init__.py": f"VERSION = {version!r}\n"}),
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{stem}.dist-info/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return f"{stem}-{tag}.whl", buffer.getvalue()


def sdist(name, version, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", buffer.getvalue()


def torch_wheel(version, cuda, archs, requires=(), tag="py3-none-any", library=None):
    flags = ";".join(f"-gencode;arch=compute_{arch[3:]},code={arch}" for arch in archs.split())
    files = {
        "torch/__init__.py": (FIXTURES / "small_torch.py").read_text(),
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\narchs = {archs!r}\n",
        "torch/include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"\n',
    }
    if library:
        files["torch/lib/libtorch_cuda.so"] = (FIXTURES / "libraries" / library).read_bytes()
    return wheel("torch", version, requires, files, tag)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # uv opens fifty connections at once


class Index:
    def __init__(self, login=None):
        self.files, self.hashes, self.requests, self.login = {}, {}, [], login
        self.projects, self.dates, self.json_pages = {}, {}, {}
        self.fault = lambda path: None  # a status to answer with instead, "cut", "stall" or "sign-in"
        self.closing = threading.Event()
        self.server = _Server(("127.0.0.1", 0), type("Handler", (_Handler,), {"index": self}))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, folder, *packages, on=None):
        """`on` is the day of their upload. Without it the index gives none, as most private ones do."""
        for filename, data in packages:
            path = f"/{folder}/{filename}"
            self.files[path], self.hashes[path] = data, hashlib.sha256(data).hexdigest()
            self.dates[path] = f' data-upload-time="{on}T12:00:00Z"' if on else ""
            project = re.split(r"-\d", filename)[0].replace("_", "-")
            self.projects.setdefault(f"/{folder}/{project}", {})[path] = None

    def add_conda(self, folder, *packages):
        """A channel that lists each name and version. It serves none of their files."""
        for subdir, listed in (("linux-64", packages), ("noarch", ())):
            common = {"build": "0", "build_number": 0, "depends": [], "sha256": "a" * 64, "subdir": subdir}
            rows = {f"{name}-{number}-0.conda": {"name": name, "version": number, **common} for name, number in listed}
            listing = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": rows}
            self.files[f"/{folder}/{subdir}/repodata.json"] = json.dumps(listing).encode()

    def serve_conda(self, folder, *packages):
        """A channel with real files. Each package is a name, a version, its requirements and its files."""
        rows = {}
        for name, number, depends, files in packages:
            paths = [{"_path": path, "prefix_placeholder": PLACEHOLDER, "file_mode": "text"} for path in files]
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
                for path, text in {**files, "info/paths.json": json.dumps({"paths": paths})}.items():
                    member = tarfile.TarInfo(path)
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
            build = "0_cpython" if name == "python" else "py_0"
            filename = f"{name}-{number}-{build}.tar.bz2"
            self.files[f"/{folder}/noarch/{filename}"] = buffer.getvalue()
            rows[filename] = {"name": name, "version": number, "build": build, "build_number": 0, "depends": depends}
            rows[filename] |= {"sha256": hashlib.sha256(buffer.getvalue()).hexdigest(), "subdir": "noarch"}
        for subdir in ("linux-64", "linux-aarch64", "noarch"):
            listing = {"info": {"subdir": subdir}, "packages": rows if subdir == "noarch" else {}}
            self.files[f"/{folder}/{subdir}/repodata.json"] = json.dumps(listing).encode()

    def page(self, path):
        names = [name for name in self.projects.get(path.rstrip("/"), ()) if name in self.files]
        links = [
            f'<a href="{quote(name)}#sha256={self.hashes[name]}"{self.dates[name]}>{name.rpartition("/")[2]}</a><br>'
            for name in names
        ]
        return "\n".join(links).encode()

    def close(self):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()


class _Handler(BaseHTTPRequestHandler):
    fault = None

    def do_GET(self):
        index, path = self.index, unquote(self.path)
        index.requests.append(path)
        if path in index.json_pages:
            return self.answer(200, index.json_pages[path], {"Content-Type": "application/vnd.pypi.simple.v1+json"})
        if index.login and self.headers["Authorization"] != "Basic " + base64.b64encode(index.login.encode()).decode():
            return self.answer(401, b"", {"WWW-Authenticate": 'Basic realm="index"'})
        self.fault = index.fault(path)
        if isinstance(self.fault, int):
            return self.answer(self.fault, b"")
        if self.fault == "sign-in":
            self.fault = None
            return self.answer(200, _SIGN_IN, {"Content-Type": "text/html"})
        body = index.page(path) if path.endswith("/") else index.files.get(path)
        if not body:
            return self.answer(403 if path.startswith("/whl/") else 404, b"")  # PyTorch's is on S3
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            start, end = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            return self.answer(206, body[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(body)}"})
        return self.answer(
            200, body, {"Content-Type": "text/html" if path.endswith(("/", ".html")) else "application/octet-stream"}
        )

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Accept-Ranges": "bytes", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if self.fault else body)
        if self.fault == "stall":
            self.index.closing.wait(30)

    def log_message(self, *_):
        pass
