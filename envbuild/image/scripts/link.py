"""link.py CUDA_DIR: gather ptxas and libdevice where XLA looks, and print the folders that the loader needs.

The libraries of NVIDIA's wheels lie in many folders, and not every framework release finds them all.
"""

import sys
import sysconfig
from pathlib import Path


def main(cuda: Path) -> None:
    wheels = Path(sysconfig.get_paths()["purelib"], "nvidia")
    sources = {
        "bin/ptxas": wheels.glob("*/bin/ptxas"),
        "bin/nvlink": wheels.glob("*/bin/nvlink"),
        "nvvm/libdevice/libdevice.10.bc": [
            *wheels.glob("*/nvvm/libdevice/libdevice.10.bc"),
            *cuda.glob("lib/libdevice.10.bc"),
        ],
    }
    for name, found in sources.items():
        for source in list(found)[:1]:
            (cuda / name).parent.mkdir(parents=True, exist_ok=True)
            if not (cuda / name).exists():
                if (cuda / name).is_symlink():  # into the packages of an earlier Python
                    (cuda / name).unlink()
                (cuda / name).symlink_to(source)
    for folder in sorted([*cuda.glob("lib"), *wheels.glob("*/lib")]):
        print(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
