"""Sylvite compiles Halide's GPU kernels to HLSL for Direct3D 12.

    import sylvite
    sylvite.enable()

makes it the D3D12 back end of Halide in this process. `compile`, `opt` and `explore` work on text, without Halide.
"""

from ._enable import enable
from ._program import Error, SylviteWarning, program
from ._text import Report, compile, explore, opt

__all__ = ["Error", "Report", "SylviteWarning", "compile", "enable", "explore", "opt", "program"]
