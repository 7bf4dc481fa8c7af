"""Follows the user's calls into Halide, which does not tell a back end what pipeline it is compiling."""

import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Call(threading.local):
    """What this thread has asked Halide for."""

    # Names the pipeline. Most calls only launch it again, so the name is not worked out until it is needed.
    name: Callable[[], str] | None = None
    # An exception, such as KeyboardInterrupt, that had to cross Halide as a HalideError.
    interruption: BaseException | None = None


current = _Call()


def follow(halide: ModuleType) -> None:
    """Wraps each method that can compile a pipeline."""
    for owner in (halide.Func, halide.Pipeline):
        for name in dir(owner):
            if name.startswith("compile_") or name in ("realize", "infer_input_bounds"):
                setattr(owner, name, _followed(getattr(owner, name)))

    build_pipeline = halide.Generator._build_pipeline

    def build_and_note_name(generator: Any) -> Any:
        # Halide's driver compiles the result next.
        pipeline = build_pipeline(generator)
        current.name = generator._get_name
        return pipeline

    halide.Generator._build_pipeline = build_and_note_name


def _followed(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def followed(pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
        current.name = lambda: _pipeline_name(pipeline, arguments, keywords)
        current.interruption = None
        try:
            return method(pipeline, *arguments, **keywords)
        except Exception:
            if current.interruption is not None:
                raise current.interruption from None
            raise
        finally:
            current.name = None

    return followed


def _pipeline_name(pipeline: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """The name of the function to be made, if the call gives one, and otherwise that of the first output."""
    name = keywords.get("fn_name")
    # Wherever it is a parameter, it follows the list of the function's arguments.
    for earlier, argument in zip(arguments, arguments[1:], strict=False):
        if isinstance(earlier, list | tuple) and isinstance(argument, str):
            name = argument
    if name:
        return str(name)
    first_output = pipeline if hasattr(pipeline, "name") else pipeline.outputs()[0]
    return str(first_output.name())
