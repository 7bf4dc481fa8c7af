"""What `sylvite doctor` wants to know of a Python and its Halide."""

import importlib
import importlib.util
import json
import platform
import sys
from pathlib import Path

from . import _probe
from ._program import Error


def report() -> None:
    """Prints the findings as JSON."""
    findings: dict[str, object] = {
        "python": sys.executable,
        "python_version": platform.python_version(),
        "has_package": importlib.util.find_spec("sylvite") is not None,
    }
    try:
        halide = importlib.import_module("halide")
        findings["halide_root"] = str(Path(halide.__file__ or "").parent)
        _probe.check(halide)
    except ImportError as error:
        findings["obstacle"] = f"Halide cannot be imported ({error}); run `pip install halide==21.0.0`"
    except Error as error:
        findings["obstacle"] = str(error)
    print(json.dumps(findings))
