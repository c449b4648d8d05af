"""Entry point for `python tools/survey`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)  # So that this folder is a package.

    from survey.cli import main

    main(sys.argv[1:])
