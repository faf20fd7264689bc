"""The errors in a log that say a name is not there: a module, an attribute or a keyword."""

import re
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.diagnose.pages import LONG, Excerpt, Page

MAX_ERRORS, MAX_MATCHES = 20, 500


class Kind(Enum):
    IMPORT = auto()  # `owner` is a module
    ATTRIBUTE = auto()  # `owner` is a class's own name
    KEYWORD = auto()  # `owner` is a function as Python prints it, such as `Trainer.__init__`


class MissingName(NamedTuple):
    kind: Kind
    owner: str
    name: str
    excerpt: Excerpt
    file: str = ""  # the module's, if the error gives it


class _Form(NamedTuple):
    kind: Kind
    letters: str  # that a page must hold
    anchor: str  # in text with no white space, so that it is found in wrapped lines
    pattern: str  # in the lines that the anchor lies in


_DOTTED, _WORD = r"[A-Za-z_][\w.]{0,200}", r"[A-Za-z_]\w{0,100}"
_FORMS = (
    _Form(
        Kind.IMPORT,
        "cannotimportname",
        r"cannotimportname'?\w{1,100}'?(?:from'[\w.]{1,200}'(?:\([^()]{1,300}\))?)?",
        rf"cannot import name '?(?P<name>{_WORD})'?(?! from partially)\b'?"
        rf"(?: from '(?P<owner>{_DOTTED})'(?: \((?P<file>[^()]*)\))?)?",
    ),
    _Form(
        Kind.IMPORT,
        "nomodulenamed",
        r"Nomodulenamed'?\w{1,100}\.\w",
        rf"No module named '?(?P<owner>{_DOTTED})\.(?P<name>{_WORD})",
    ),
    _Form(
        Kind.IMPORT,
        "hasnoattribute",
        r"module'?[\w.]{1,200}?'?hasnoattribute'?\w",
        rf"(?<!initialized )module '?(?P<owner>{_DOTTED})'? has no attribute '?(?P<name>{_WORD})",
    ),
    _Form(
        Kind.ATTRIBUTE,
        "hasnoattribute",
        r"'\w{1,100}'objecthasnoattribute'\w{1,100}'|typeobject'\w{1,100}'hasnoattribute'\w{1,100}'",
        rf"(?<!module )'(?P<owner>{_WORD})' (?:object )?has no attribute '(?P<name>{_WORD})'",
    ),
    _Form(
        Kind.KEYWORD,
        "unexpectedkeywordargument",
        r"\(\)gotanunexpectedkeywordargument'\w{1,100}'",
        rf"(?P<owner>{_DOTTED})\(\) got an unexpected keyword argument '(?P<name>{_WORD})'",
    ),
)
_LISTED = re.compile(r"^[ \t-]{0,20}(?:\[\w+\] )?([\w-]{1,40})(?:==|[ \t]{1,80})(\d+(?:\.\d+){1,3})(?![\w.])", re.M)
_WORDS = re.compile(r"[a-z][a-z_]{2,40}")
_IMPORT_LINE = re.compile(rf"\bfrom ({_DOTTED}) import ")


class NameFinder:
    """It also keeps what tells whose name it is: the packages that the log lists, and the words around the errors."""

    def __init__(self) -> None:
        self._found: dict[tuple[Kind, str, str], MissingName] = {}
        self.installed: dict[str, str] = {}
        self.words: set[str] = set()

    @property
    def errors(self) -> list[MissingName]:
        """The last first, since a program carries on after the earlier ones."""
        return list(reversed(self._found.values()))

    def read(self, page: Page) -> None:
        forms = [form for form in _FORMS if page.may_hold(form.letters)]
        matches = [
            (match, form) for form in forms for match in islice(re.finditer(form.anchor, page.squeezed), MAX_MATCHES)
        ]
        for match, form in sorted(matches, key=lambda pair: pair[0].start()):
            if error := _parsed(form, page.excerpt(*match.span())):
                self._found.setdefault((error.kind, error.owner, error.name), error)
        self._found = dict(list(self._found.items())[-MAX_ERRORS:])
        if len(page.text) < LONG:
            self.installed.update((canonicalize_name(name), number) for name, number in _LISTED.findall(page.text))
        if matches:
            self.words.update(_WORDS.findall(page.distinct[-LONG:].lower()))


def _parsed(form: _Form, excerpt: Excerpt) -> MissingName | None:
    match = re.search(form.pattern, excerpt.quote)
    if not match:
        return None
    owner = match["owner"]
    if not owner:  # Python 3.6 does not name the module, and the line before does
        imports = _IMPORT_LINE.findall("\n".join(excerpt.before[-2:]))
        owner = imports[-1] if imports else ""
    if not owner:
        return None
    return MissingName(form.kind, owner, match["name"], excerpt, match.groupdict().get("file") or "")
