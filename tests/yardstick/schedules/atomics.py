"""Atomic updates whose store and load spell one address differently."""

import halide as hl

from case import TYPES, case, func, x, xi, y

PLACES = ("shared", "device")


def finish(c, bins, r, place, value=None, width=8, lanes=1):
    """Runs the update of `bins` atomically over `r`, for each block in shared memory, or in a buffer."""
    out = c.kernel(func("out", (x, y), bins[x, y] if value is None else value), width, 1)
    out.bound(x, 0, width)
    if not c.gpu:
        bins.compute_root()
        return c.output(out, width, 4)
    if place == "shared":
        bins.compute_at(out, x).gpu_threads(x)
    else:
        c.kernel(bins, width, 1)
    for stage in range(bins.num_update_definitions()):
        update = bins.update(stage).atomic(True)
        if lanes > 1:
            update.vectorize(r.x, lanes)
        update.gpu_threads(r.x)
        if place == "device":
            update.gpu_blocks(y)
    return c.output(out, width, 4)


def start(c, dtype="int32"):
    return c.random("src", "uint16", 130, 4), hl.RDom([(0, 128)], "r"), func("bins", (x, y), hl.cast(TYPES[dtype], 1))


@case(*PLACES)
def weighted_vectors(c, place):
    """Each thread adds four pixels, and two of them may fall in one bin."""
    src, r, bins = start(c)
    bins[hl.i32(src[r.x, y] % 8), y] += hl.i32(src[r.x, y])
    return finish(c, bins, r, place, lanes=4)


@case("device")
def commuted(c, place):
    """The sums in the two addresses are in different orders, inside a remainder."""
    src, r, bins = start(c)
    a, b, d = (hl.i32(src[r.x + i, y]) for i in range(3))
    bins[(a + b + d) % 8, y] = bins[(d + (b + a)) % 8, y] + a
    return finish(c, bins, r, place)


@case("shared")
def equal_only_at_run_time(c, place):
    """No compiler can see that these addresses are one."""
    src, r, bins = start(c)
    key = hl.i32(src[r.x, y])
    bins[(key * c.scalar("one", "int32", 1)) % 8, y] = bins[key % 8, y] + key
    return finish(c, bins, r, place)


@case("shared")
def pair(c, place):
    """A tuple of a count and a largest value."""
    src, r = c.random("src", "uint16", 128, 4), hl.RDom([(0, 128)], "r")
    bins = func("bins", (x, y), (hl.i32(0), hl.i32(0)))
    pixel = hl.i32(src[r.x, y])
    bins[pixel % 8, y] = (bins[pixel % 8, y][0] + pixel, hl.max(bins[pixel % 8, y][1], pixel))
    return finish(c, bins, r, place, bins[x, y][0] ^ bins[x, y][1])


@case(*PLACES)
def staged_keys(c, place):
    """The keys are computed in the block, into the same allocation as the bins."""
    src, r, bins = start(c)
    keys = func("keys", (x, y), hl.i32(src[x, y]) * 3)
    bins[keys[r.x, y] % 8, y] += keys[r.x, y] + keys[r.x + 1, y]
    out = finish(c, bins, r, place)
    if c.gpu:
        (keys.compute_at(out, x) if place == "shared" else keys.compute_at(bins, y)).gpu_threads(x)
    return out


@case()
def factored(c):
    """`rfactor` gives each block a weighted histogram of its own, and a second atomic update merges them."""
    src, r, u = c.random("src", "uint16", 64, 6), hl.RDom([(0, 64), (0, 6)], "r"), hl.Var("u")
    bins = func("bins", (x,), hl.i32(0))
    bins[hl.i32(src[r.x, r.y] % 8)] += hl.i32(src[r.x, r.y])
    out = c.kernel(func("out", (x,), bins[x]), 8)
    c.kernel(bins, 8)
    if c.gpu:
        partial = bins.update().rfactor(r.y, u)
        bins.update().atomic().reorder(x, r.y).gpu_blocks(r.y).split(x, x, xi, 8).gpu_threads(xi)
        partial.compute_at(bins, r.y).gpu_threads(x).update().atomic().gpu_threads(r.x)
    return c.output(out, 8)


@case("device")
def computed_keys(c, place):
    """The keys are a Func with known bounds, so Halide clamps them in the load of a bin, and not in the store."""
    src, r, bins = start(c, "float32")
    keys = c.kernel(func("keys", (x, y), hl.i32(src[x, y] % 8)), 16, 1)
    bins[keys[r.x, y], y] += hl.f32(keys[r.x, y])
    return finish(c, bins, r, place)
