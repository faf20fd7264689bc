"""Fitting an unpacked conda package to its folder. A copy runs in the image's build, so it needs only Python 3.7."""

import json
import re
from pathlib import Path


def set_prefix(info: Path, folder: Path) -> None:
    """Write the folder's path where a package has a placeholder. Each file is made anew, since it may be a link."""
    listing = info / "paths.json"
    for entry in json.loads(listing.read_bytes())["paths"] if listing.exists() else ():
        file = folder / entry["_path"]
        if "prefix_placeholder" not in entry or file.is_symlink() or not file.is_file():
            continue
        old, new = entry["prefix_placeholder"].encode(), bytes(folder)
        data, mode = file.read_bytes(), file.stat().st_mode
        if entry.get("file_mode") != "binary":
            data = data.replace(old, new)
        elif len(new) <= len(old):
            for text in set(re.findall(re.escape(old) + b"[^\0]*\0", data)):
                data = data.replace(text, text.replace(old, new).ljust(len(text), b"\0"))
        file.unlink()
        file.write_bytes(data)
        file.chmod(mode)
