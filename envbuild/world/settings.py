"""The package indexes, proxy and CA bundle that this machine is set to use, for pip or for uv."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import tomli

from envbuild.core.errors import BadInput
from envbuild.core.secrets import escape_logins, with_login
from envbuild.world.files import read_text

# The keys of uv.toml that say how to reach an index. The others would change the lock from machine to machine.
_UV_NETWORK = r"allow-insecure-host|cache-dir|no-cache|offline|concurrent-\w+|keyring-provider|(https?|no)-proxy"


class Folder(NamedTuple):
    """Package files on this machine, which an installer is told to look through."""

    path: Path
    origin: str
    is_index: bool = False  # it has a subfolder for each package


class Settings(NamedTuple):
    default_index: str = ""  # empty for the package client's own default
    extra_indexes: tuple[str, ...] = ()
    ca_bundle: str = ""
    proxy: str = ""
    other_urls: tuple[str, ...] = ()  # from dependency files, for the logins in them
    uv_network: tuple[tuple[str, Any], ...] = ()
    pages: tuple[str, ...] = ()  # of links to files
    folders: tuple[Folder, ...] = ()

    @property
    def logins(self) -> list[tuple[str, str, str]]:
        """Host, user and password."""
        parts = [urlsplit(url) for url in (self.default_index, *self.extra_indexes, *self.pages, *self.other_urls)]
        return [
            (p.hostname, unquote(p.username), unquote(p.password or "")) for p in parts if p.hostname and p.username
        ]

    def netrc(self) -> str:
        """The logins, then the user's own netrc file."""

        def word(text: str) -> str:
            if re.fullmatch(r'[^\s"#\\]+', text):
                return text
            escaped = re.sub(r'(["\\])', r"\\\1", text)
            return f'"{escaped}"'

        lines = [
            f"machine {host} login {word(user)} password {word(password)}\n" for host, user, password in self.logins
        ]
        return "".join(lines) + (read_text(_netrc_file()) or "")

    def environment(self) -> dict[str, str]:
        """The same in the variables that uv and an image build read."""
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.proxy)
        settings = {"UV_DEFAULT_INDEX": self.default_index, "SSL_CERT_FILE": self.ca_bundle, **proxies}
        return {name: value for name, value in settings.items() if value}


def read_settings() -> Settings:
    """The environment comes before files, and uv's settings before pip's."""
    env, pip, configs = os.environ, _pip_config(), list(_uv_configs())
    uv = [index for config in configs for index in _uv_indexes(config)]
    network = {
        key: value for config in configs[::-1] for key, value in config.items() if re.fullmatch(_UV_NETWORK, key)
    }
    defaults = [env.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")]
    defaults += [url for url, default in uv if default] + [pip.get("index-url", "")]
    extras = " ".join(env.get(name, "") for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")).split()
    extras += [url for url, default in uv if not default] + pip.get("extra-index-url", "").split()
    pages = f"{env.get('PIP_FIND_LINKS', '')} {pip.get('find-links', '')}".split()
    pages += [*env.get("UV_FIND_LINKS", "").split(","), *(page for config in configs for page in _uv_pages(config))]
    folders = [*_folders(pages, "find-links"), *_folders([*defaults, *extras], "index", is_index=True)]
    bundles = [env.get(name, "") for name in ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE")]
    bundles.append(pip.get("cert", ""))
    remote_defaults = _remote(defaults)
    index = remote_defaults[0] if remote_defaults else ""
    return Settings(
        index,
        tuple(dict.fromkeys(_remote(extras))),
        next((path for path in bundles if path and os.path.isfile(path)), ""),
        escape_logins(env.get("PIP_PROXY") or pip.get("proxy", "")),
        uv_network=tuple(network.items()),
        pages=tuple(dict.fromkeys(_remote(pages))),
        folders=tuple(dict.fromkeys(folders)),
    )


def local_path(url: str) -> str:
    if url.startswith("file:"):
        return unquote(urlsplit(url).path)
    return os.path.expanduser(url)


def _folders(urls: list[str], setting: str, is_index: bool = False) -> list[Folder]:
    paths = [local_path(re.sub(r"^[\w-]+=", "", url)) for url in urls if url]
    origin = f"this machine's {setting} setting for pip or uv"
    return [Folder(Path(path).resolve(), origin, is_index) for path in paths if os.path.exists(path)]


def _remote(urls: list[str]) -> list[str]:
    matches = (re.fullmatch(r"(?:([\w-]+)=)?(https?://\S+)", url) for url in urls)
    return [with_login(match[1] or "", escape_logins(match[2]), os.environ) for match in matches if match]


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or os.path.expanduser("~/.config"))


def settings_files() -> list[Path]:
    return [*_pip_files(), *_uv_files(), _netrc_file()]


def _netrc_file() -> Path:
    return Path(os.environ.get("NETRC") or os.path.expanduser("~/.netrc"))


def _pip_files() -> list[Path]:
    given = os.environ.get("PIP_CONFIG_FILE")
    if given == os.devnull:
        return []
    files = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), Path(os.path.expanduser("~/.pip/pip.conf"))]
    files += [_config_home() / "pip" / "pip.conf", _config_home() / "pip" / "pip.ini", Path(sys.prefix, "pip.conf")]
    return [*files, Path(given)] if given else files


def _uv_files() -> list[Path]:
    if given := os.environ.get("UV_CONFIG_FILE"):
        return [Path(given)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    return [_config_home() / "uv" / "uv.toml", Path("/etc/xdg/uv/uv.toml"), Path("/etc/uv/uv.toml")]


def _pip_config() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files():
        try:
            parser.read_string(read_text(file) or "")
        except configparser.Error:  # its own message would quote the line, which may hold a password
            raise BadInput(
                f"pip's configuration in {file} cannot be read.", "`pip config list` shows the line."
            ) from None
    sections = [parser[name] for name in ("global", "install") if name in parser]
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def _uv_configs() -> Iterator[dict[str, Any]]:
    """The one that counts most comes first."""
    for file in _uv_files():
        try:
            yield tomli.loads(read_text(file) or "")
        except tomli.TOMLDecodeError as error:
            raise BadInput(f"uv's configuration in {file} cannot be read: {error}.", "Correct that file.") from None


def _uv_pages(config: dict[str, Any]) -> list[str]:
    return [str(page) for table in (config, config.get("pip", {})) for page in table.get("find-links", [])]


def _uv_indexes(config: dict[str, Any]) -> list[tuple[str, bool]]:
    """Each address, and whether it is the default."""
    try:
        rows = [row for row in config.get("index", []) if not row.get("explicit")]
        found = [(f"{row.get('name', 'unnamed')}={row['url']}", bool(row.get("default"))) for row in rows]
        for table in (config.get("pip", {}), config):
            found += [(str(table.get("index-url", "")), True)]
            found += [(str(url), False) for url in table.get("extra-index-url", [])]
    except (AttributeError, KeyError, TypeError):
        raise BadInput("uv.toml does not list its indexes as uv reads them.", "Write each under [[index]].") from None
    return found
