import re
import sys
from pathlib import Path

import pytest

from envbuild import __version__


@pytest.fixture
def steady(index):
    """A function that replaces what differs from run to run in a text."""

    def replace(text):
        places = {index.url: "http://INDEX", str(Path.cwd()): "HERE", sys.prefix: "PREFIX"}
        places[f"envbuild {__version__}"] = "envbuild VERSION"
        for place, name in places.items():
            text = text.replace(place, name)
        text = re.sub(r"[0-9a-f]{64}|[0-9a-f]{32}", "HASH", text)
        text = re.sub(r"(envbuild-[\w-]+):[0-9a-f]{12}", r"\1:TAG", text)
        return re.sub(r"\d{8}T\d{6}Z", "DATE", text)

    return replace
