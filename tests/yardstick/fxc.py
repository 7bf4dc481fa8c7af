"""FXC under Wine, through the host in src/tools/device/fxc/host.cpp.

fxc --serve                                                     become the host
fxc [/nologo] /T cs_5_1 /E ENTRY [/D NAME=VALUE]... [/Fc LISTING] FILE    as Microsoft's program
"""

from __future__ import annotations

import argparse
import os
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SERVE = [str(Path(__file__).resolve().parent / "in-wine"), "xvfb-run -a sh -c 'exec wine /fxc/host.exe 2>/dev/null'"]


@dataclass
class Compiled:
    accepted: bool
    messages: str
    listing: str
    seconds: float


class Host:
    """One running host, which compiles any number of shaders."""

    def __enter__(self) -> Host:
        self.process = subprocess.Popen(SERVE, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        if self.replies.readline() != b"sylvite-fxc-host 1\n":
            sys.exit("FXC did not start under Wine. Run tests/yardstick/setup, as root")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def compile(self, source: str, entry: str, defines: dict[str, str]) -> Compiled:
        def blob(text: str) -> bytes:
            return struct.pack("<I", len(text.encode())) + text.encode()

        macros = b"".join(blob(name) + blob(value) for name, value in defines.items())
        no_launch = bytes(16)
        self.requests.write(blob(source) + blob(entry) + struct.pack("<I", len(defines)) + macros + no_launch)
        self.requests.flush()
        status, messages, listing, microseconds, _ = self.word(), self.text(), self.text(), self.word(), self.word()
        return Compiled(status == 0, messages, listing, microseconds / 1e6)

    def word(self) -> int:
        if len(data := self.replies.read(4)) < 4:
            sys.exit("FXC crashed or timed out")
        return int.from_bytes(data, "little")

    def text(self) -> str:
        return self.replies.read(self.word()).decode(errors="replace")


def main() -> int:
    if sys.argv[1:] == ["--serve"]:
        os.execv(SERVE[0], SERVE)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("-nologo", action="store_true")
    parser.add_argument("-T", choices=["cs_5_1"], required=True)
    parser.add_argument("-E", default="main")
    parser.add_argument("-D", action="append", default=[])
    parser.add_argument("-Fc", type=Path)
    parser.add_argument("file", type=Path)
    switches = ("/nologo", "/T", "/E", "/D", "/Fc")
    options = parser.parse_args([f"-{word[1:]}" if word in switches else word for word in sys.argv[1:]])
    defines = {name: value or "1" for name, _, value in (define.partition("=") for define in options.D)}
    with Host() as host:
        compiled = host.compile(options.file.read_text().rstrip("\0"), options.E, defines)
    sys.stderr.write(compiled.messages)
    if compiled.accepted and options.Fc:
        options.Fc.write_text(compiled.listing)
    else:
        sys.stdout.write(compiled.listing)
    return int(not compiled.accepted)


if __name__ == "__main__":
    sys.exit(main())
