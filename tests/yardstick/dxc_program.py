"""The command line of Microsoft's `dxc`, over its library: LIBRARY [OPTION...] -Fo OUTPUT INPUT."""

import sys
from pathlib import Path

from dxc import compile_source

match sys.argv[1:]:
    case [library, *options, "-Fo", output, source]:
        binary, messages = compile_source(Path(library), Path(source).read_text(), options)
        if not binary:
            sys.exit(messages)
        Path(output).write_bytes(binary)
    case _:
        sys.exit("usage: dxc [OPTION...] -Fo OUTPUT INPUT")
