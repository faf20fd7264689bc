"""What this folder's build gets from the project: python3 -ISB context copy|before-build|before-job|within-build"""

import sys
from pathlib import Path

from envbuild.projects.build_context import main

try:
    sys.exit(main(Path(__file__).resolve().parents[1], sys.argv[1]))
except OSError as error:
    sys.exit(f"The project's source cannot be read: {error}")
