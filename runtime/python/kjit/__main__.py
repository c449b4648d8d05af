"""The `kjit` command: the native program, given the NVRTC that this package would use."""

import os
import signal
import sys
from pathlib import Path

from ._wheels import cuda_roots


def main() -> None:
    package = Path(__file__).resolve().parent
    # A wheel has bin/ inside the package, and a build tree has it beside python/.
    prefix = package if (package / "lib").is_dir() else package.parents[1]
    program = prefix / "bin" / "kjit"
    roots = [os.environ.get("KJIT_CUDA_PATH", ""), *cuda_roots()]
    os.environ["KJIT_CUDA_PATH"] = ":".join(filter(None, roots))
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"kjit: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
