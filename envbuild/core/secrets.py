"""Keeping credentials out of messages and files."""

import re
from collections.abc import Mapping
from urllib.parse import quote

# `git@` names ssh's user, and Azure's storage addresses name a container there. Neither is a secret.
# A password may hold a slash. What follows the colon is then no port.
_LOGIN = (
    r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?!git@)"
    r"([^/\s]*(?=@[^/\s@]*(?:[/\s]|$))|[^/\s:\[]*:(?!\d+/|\$\{\w*PORT\}/)[^\s@]{0,500})@"
)
_TOKEN = r"(?i)([?&][\w-]{0,30}(?:token|sig|signature|api[_-]?key|access[_-]?key|secret|password|credential)=)[^&#\s]+"
_SECRET_NAME = (
    r"(TOKEN|PASSWORD|PASSWD|PASSPHRASE|SECRET|(API|ACCESS|SECRET)KEY|_KEY_(ID|BASE))$"
    r"|_(KEY|PAT|PASS|PWD|AUTH|CREDENTIALS?|WEBHOOK(_URL)?)$"
)
# A tokeniser's tokens, and the keys of records.
_HARMLESS_NAME = (
    r"(^|_)(PAD|[BES]OS|EO[DT]|UNK|SEP|CLS|MASK|STOP|START|END|SPECIAL|IMAGE|MAX|MIN|NUM|PER)_TOKEN$"
    r"|(^|_)(SORT|CACHE|LABEL|TEXT|IMAGE|INPUT|OUTPUT|TARGET|METRIC|PROMPT|PARTITION|PUBLIC)_KEY$"
    r"|(^|_)(FORWARD|BACKWARD|FIRST|SECOND|SINGLE|MULTI)_PASS$"
)
# A switch, a tokeniser's token, or the path of a file that holds the secret.
_HARMLESS_VALUE = (
    r"(?i)[01]?|true|false|yes|no|on|off|none|<\|?/?[a-z_]+\|?>|(~|\.)?/[\w./-]+\.[a-z]{3,4}|/run/[\w./-]+"
)
_ISSUED = r"(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|pypi-)(?=\S*[A-Z])[\w-]{20,}|AKIA[A-Z0-9]{16}"


def looks_secret(name: str, value: str) -> bool:
    """Of a variable."""
    if redact(value) != value or re.fullmatch(_ISSUED, value):
        return True
    return is_secret_name(name) and not re.fullmatch(_HARMLESS_VALUE, value)


def is_secret_name(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name.upper())) and not re.search(_HARMLESS_NAME, name.upper())


def redact(text: str) -> str:
    """Drop the user name, password and tokens from every URL in a text."""
    return re.sub(_TOKEN, r"\1...", re.sub(_LOGIN, "", text))


def has_login(text: str) -> bool:
    """A `${NAME}` stands for a secret and is not one."""
    logins = re.findall(_LOGIN, text)
    return any(not re.search(r"(^|:)\$\{\w+\}$|^\$\{\w+\}:(x-oauth-basic)?$", login) for login in logins)


def has_issued_token(text: str) -> bool:
    return bool(re.search(rf"(?<![\w-])({_ISSUED})", text))


def has_token(text: str) -> bool:
    """In a URL's query, where it cannot be taken out without breaking the link."""
    return bool(re.search(_TOKEN, text))


def escape_logins(text: str) -> str:
    """A password with `/`, `#` or `?` in it would otherwise be read as the rest of its URL, and shown as that."""
    return re.sub(_LOGIN, lambda match: quote(match[1], safe="%:${}") + "@", text)


def with_login(name: str, url: str, variables: Mapping[str, str]) -> str:
    """uv and Poetry each take the login of a named index from two variables."""
    for tool in ("UV_INDEX", "POETRY_HTTP_BASIC"):
        prefix = f"{tool}_" + re.sub(r"\W", "_", name).upper()
        user, password = (quote(variables.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
        if name and (user or password):
            return url.replace("://", f"://{user}:{password}@", 1)
    return url
