"""`python -m sylvite` is the `sylvite` program, for when pip's folder of scripts is not on PATH."""

import os
import subprocess
import sys

from . import program

command = [str(program()), *sys.argv[1:]]
if sys.platform == "win32":
    sys.exit(subprocess.call(command))
os.execv(command[0], command)
