"""How `sylvite halide` gets into each Python of its command on Windows, where nothing can be preloaded.

The program writes this file and a copy of the package, as `_sylvite`, to a folder at the front of PYTHONPATH. Python
imports it at start-up, and it calls `enable` as soon as anything has imported Halide.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType


class _AfterHalide:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != "halide" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_enable(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == "halide":
                _import_from([_FOLDER], "_sylvite").enable()

        spec.loader.exec_module = execute_and_enable  # type: ignore[method-assign]
        return spec

    is_searching = False


def _import_from(folders: list[str], name: str) -> ModuleType:
    """Imports a module from these folders, whatever has become of `sys.path`."""
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(name, name=name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_FOLDER = os.path.dirname(__file__)
sys.meta_path.insert(0, _AfterHalide())

# This file hides any of the same name that the user has.
_other_folders = [folder for folder in sys.path if not os.path.isdir(os.path.join(folder, "_sylvite"))]
if importlib.machinery.PathFinder.find_spec("sitecustomize", _other_folders) is not None:
    _import_from(_other_folders, "sitecustomize")
