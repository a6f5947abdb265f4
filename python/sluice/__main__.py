"""Runs the sluice command that this package holds."""

import os
import signal
import subprocess
import sys

from sluice._pipe import BINARY


def main() -> None:
    if sys.platform == "win32":
        # Windows cannot replace a process. Its console sends Ctrl-C to the command too, which then ends by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([BINARY, *sys.argv[1:]]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(BINARY, [BINARY, *sys.argv[1:]])


if __name__ == "__main__":
    main()
