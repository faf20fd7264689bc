"""The smoke suite of this image: python /opt/envbuild/smoke --help"""

import importlib
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
sys.path[0] = str(here.parent)
sys.exit(importlib.import_module(f"{here.name}.suite.main").main(here / "expected.json"))
