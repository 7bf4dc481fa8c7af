"""Apps with the first schedule that anyone writes. They measure the passes that tuned schedules have no need of."""

import halide as hl

from case import case, func, x, xi, y, yi
from more import H, W


@case()
def update_in_place(c):
    """A filter that accumulates straight into its output buffer."""
    src, taps = c.random("src", "int32", W + 15, H), c.random("taps", "uint8", 16)
    r = hl.RDom([(0, 16)], "r")
    out = c.kernel(func("out", (x, y), hl.i32(0)), 16, 8)
    out[x, y] += (src[x + r.x, y] >> 12) * taps[r.x]
    if c.gpu:
        out.update().gpu_tile(x, y, xi, yi, 16, 8)
    # An update cannot shift its last tile inwards, so the tiles must divide the output.
    return c.output(out, W - W % 16, H - H % 8)


@case()
def staged_in_thread(c):
    """A range filter whose first stage each thread computes for itself, with nothing unrolled."""
    src = c.random("src", "uint8", W + 2, H + 2)
    squared = func("squared", (x, y), hl.u16(src[x, y]) * src[x, y])
    r = hl.RDom([(0, 3), (0, 3)], "r")
    near = squared[x + r.x, y + r.y]
    out = c.kernel(func("out", (x, y), hl.maximum(near) - hl.minimum(near)), 16, 8)
    squared.compute_at(out, xi if c.gpu else x)
    return c.output(out, W, H)
