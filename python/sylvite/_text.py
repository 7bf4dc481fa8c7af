"""`compile`, `opt` and `explore`: the subcommands of those names, from text to text."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path

from ._program import Argument, Value, command_line, relay, run


@dataclass(frozen=True)
class Report:
    """A page that shows a compilation pass by pass. As the value of a notebook's cell, it is shown in place."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, which needs no other file."""
        Path(path).write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        # The frame keeps the page's script and styles apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0"
        page = html.escape(self.html)
        return f'<iframe title="Sylvite" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def compile(text: str, /, *arguments: Argument, **options: Value) -> str:
    """Compiles IR text, or Halide's conceptual statement, to HLSL. The options are those of `sylvite compile`."""
    return _filter(["compile", "-", *command_line(arguments, options)], text)


def opt(text: str, /, *arguments: Argument, **options: Value) -> str:
    """Runs passes, and returns IR text. The options are those of `sylvite opt`."""
    return _filter(["opt", "-", *command_line(arguments, options)], text)


def explore(text: str, /, *arguments: Argument, **options: Value) -> Report:
    """Compiles, and keeps what each pass did. The options are those of `sylvite explore`.

    A pass that fails is only a warning, since the report shows the passes before it.
    """
    return Report(_filter(["explore", "-", "--output=-", *command_line(arguments, options)], text, keeps_output=True))


def _filter(words: list[str], text: str, *, keeps_output: bool = False) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected the text of a kernel, not {type(text).__name__}; for a file, use Path.read_text()")
    output, messages = run(words, text, keeps_output=keeps_output)
    relay(messages)
    return output
