"""Finding the `sylvite` program, and running it."""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Word = str | int | os.PathLike[str]
# A word of a command line, or a list of them.
Argument = Word | Sequence[Word]
# The value of an option that is given by keyword.
Value = Argument | bool | Mapping[str, int] | None

PACKAGE = Path(__file__).resolve().parent
PROGRAM_NAME = "sylvite.exe" if sys.platform == "win32" else "sylvite"


class Error(Exception):
    """Sylvite refused its input, its options or this installation. The text gives the cause and the way out."""


class SylviteWarning(UserWarning):
    """Sylvite dropped something from a kernel, or may have read it inexactly."""


def program() -> Path:
    """The `sylvite` program: the one that SYLVITE_PROGRAM names, or else the one that came with this package."""
    if named := os.environ.get("SYLVITE_PROGRAM"):
        return Path(named)
    # `pip install --target` puts it beside the package, and records a path that is not true.
    candidates = [PACKAGE.parent / folder / PROGRAM_NAME for folder in ("bin", "Scripts")]
    for record in PACKAGE.parent.glob("sylvite-*.dist-info/RECORD"):
        for line in record.read_text(encoding="utf-8").splitlines():
            installed = PACKAGE.parent / line.rsplit(",", 2)[0]
            if installed.name == PROGRAM_NAME:
                candidates.insert(0, installed)
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    raise Error(f"the package in {PACKAGE} has no `sylvite` program; install its wheel, or set SYLVITE_PROGRAM")


def command_line(arguments: Iterable[Argument], keywords: Mapping[str, Value]) -> list[str]:
    """Options as words: `O=1` is `-O1`, `may_alias=True` is `--may-alias`, and a list repeats its option."""
    words = []
    for argument in arguments:
        words += _as_words(argument)
    for keyword, value in keywords.items():
        flag = "-" + keyword if len(keyword) == 1 else "--" + keyword.replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={name}={number}" for name, number in value.items()]
        else:
            # An empty list is still a value, as in `passes=[]`.
            words += [f"{flag}={word}" for word in _as_words(value) or [""]]
    return words


def _as_words(argument: Argument) -> list[str]:
    items = argument if isinstance(argument, Sequence) and not isinstance(argument, str) else [argument]
    return [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]


def run(words: Sequence[str], text: str = "", *, keeps_output: bool = False) -> tuple[str, str]:
    """Runs the program with a text as its input. Returns its standard output and its standard error.

    With `keeps_output`, a failure that has left some output is only a warning.
    """
    path = program()
    flags = 0
    if sys.platform == "win32":
        # Without this, each call from a program that has no console would open one.
        flags = subprocess.CREATE_NO_WINDOW
    environment = {**os.environ, "NO_COLOR": "1"}
    sent = text.encode(errors="replace")
    try:
        done = subprocess.run([path, *words], input=sent, capture_output=True, env=environment, creationflags=flags)
    except OSError as error:
        raise Error(f"cannot run {path}: {error}") from error
    messages = done.stderr.decode(errors="replace")
    if done.returncode != 0:
        # The program's advice on its own command line would mislead a caller from Python.
        cause = messages.split("\nUsage: ")[0].split("\nFor more information")[0].removeprefix("error: ").strip()
        if keeps_output and done.stdout:
            warn(cause)
            return done.stdout.decode(), ""
        raise Error(cause or f"{path} stopped with status {done.returncode}")
    return done.stdout.decode(), messages


def warn(message: str) -> None:
    """Warns at the line of the user's that called this package."""
    level = 1
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    warnings.warn(message, SylviteWarning, stacklevel=level)


def relay(messages: str) -> None:
    """Turns the program's warnings into Python's, and passes on the rest, such as what `--stats` prints."""
    while messages.startswith("warning: "):
        lines = messages.splitlines(keepends=True)
        length = 1
        while length < len(lines) and _continues_a_diagnostic(lines[length]):
            length += 1
        warn("".join(lines[:length]).removeprefix("warning: ").rstrip())
        messages = "".join(lines[length:])
    if messages and sys.stderr is not None:
        sys.stderr.write(messages)


def _continues_a_diagnostic(line: str) -> bool:
    return line.lstrip("0123456789 ").startswith(("|", "-->", "= "))
