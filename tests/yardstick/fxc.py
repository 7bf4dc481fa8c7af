"""FXC under Wine, through the host in src/tools/device/fxc/host.cpp.

fxc --serve                                                                    become the host
fxc [/nologo] /T cs_5_1 /E ENTRY [/D NAME=VALUE]... [/Fc LISTING] [/Fo BYTECODE] FILE    as Microsoft's program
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
    bytecode: bytes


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
        only_bytecode = struct.pack("<4I", 1, 0, 0, 0)
        self.requests.write(blob(source) + blob(entry) + struct.pack("<I", len(defines)) + macros + only_bytecode)
        self.requests.flush()
        status, messages, listing, microseconds = self.word(), self.text(), self.text(), self.word()
        bytecode = self.replies.read(self.word()) if self.word() else b""
        return Compiled(status == 0, messages, listing, microseconds / 1e6, bytecode)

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
    parser.add_argument("-Fo", type=Path)
    parser.add_argument("file", type=Path)
    switches = ("/nologo", "/T", "/E", "/D", "/Fc", "/Fo")
    options = parser.parse_args([f"-{word[1:]}" if word in switches else word for word in sys.argv[1:]])
    defines = {name: value or "1" for name, _, value in (define.partition("=") for define in options.D)}
    with Host() as host:
        compiled = host.compile(options.file.read_text().rstrip("\0"), options.E, defines)
    sys.stderr.write(compiled.messages)
    if compiled.accepted and options.Fo:
        options.Fo.write_bytes(compiled.bytecode)
    if compiled.accepted and options.Fc:
        options.Fc.write_text(compiled.listing)
    elif not options.Fo:
        sys.stdout.write(compiled.listing)
    return int(not compiled.accepted)


if __name__ == "__main__":
    sys.exit(main())
