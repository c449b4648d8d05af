"""Entry point for `python tools/bench/server`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Python puts this directory on the path, but importing it as a package takes its grandparent.
    sys.path[0] = str(Path(__file__).resolve().parents[2])

    from bench.server.cli import main

    sys.exit(main(sys.argv[1:]))
