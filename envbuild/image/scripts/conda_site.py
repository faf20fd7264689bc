"""conda_site.py PREFIX: make the conda packages there importable from this Python, after the packages that it has.

Prints the folder that the loader must search first. It holds conda's C++ runtime: once a wheel has loaded the system's
older one, conda's libraries would get that too, and fail.
"""

import os
import sys
import sysconfig
from pathlib import Path

RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")


def main(prefix: Path) -> None:
    python = "python{}.{}".format(*sys.version_info)
    sites = [str(prefix / "lib" / python / "site-packages"), str(prefix / "site-packages")]
    lines = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in sites)
    Path(sysconfig.get_paths()["purelib"], "_envbuild_conda.pth").write_text(lines)
    runtime = prefix / "runtime"
    runtime.mkdir(exist_ok=True)
    for name in RUNTIME:
        if (prefix / "lib" / name).exists() and not (runtime / name).exists():
            os.link((prefix / "lib" / name).resolve(), runtime / name)
    print(runtime)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
