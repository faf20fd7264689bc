"""Keeping credentials out of messages and files."""

import re


def redact(text: str) -> str:
    """Drop the user name and password from every URL in a text."""
    return re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)  # `git@` names ssh's user and is no secret
