"""The `quern` command, and `python -m quern`: both become the program in this package."""

import os
import signal
import sys
from typing import NoReturn

from . import _native


def main() -> NoReturn:
    # Beside the extension, which an editable installation keeps apart from this file.
    program = os.path.join(os.path.dirname(_native.__file__), "bin", "quern")
    if sys.platform == "win32":
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # the program hears Ctrl-C too, and decides
        sys.exit(subprocess.call([program, *sys.argv[1:]]))
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
