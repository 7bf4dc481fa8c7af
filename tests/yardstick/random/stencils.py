"""Chains of stencils with random GPU schedules: the author's, or an autoscheduler's."""

from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import halide as hl

from case import Case, x, xi, xv, y, yi, yv
from expressions import FLOATS, INTEGERS, NARROW, WORDS, Expressions, as_words

TAIL = hl.TailStrategy
# Halide 21's runtime has no view for the other types.
BUFFER_TYPES = [*NARROW, *WORDS, hl.Float(32), hl.Float(16), hl.Bool()]
PLACES = ["inline", "kernel", "kernel", "shared", "shared", "shared", "thread", "thread", "heap"]


@dataclass
class Stage:
    func: hl.Func
    place: str
    # A second Func with the same inputs and the same consumer, to be fused with the first.
    twin: hl.Func | None = None
    funcs: list[hl.Func] = field(init=False)

    def __post_init__(self) -> None:
        self.funcs = [self.func] if self.twin is None else [self.func, self.twin]

    def at(self, rng: Random, u: hl.Expr, v: hl.Expr) -> hl.Expr:
        """Mixes all of the stage's values, so that none is dead."""
        values = [f[u, v][n] if f.outputs() > 1 else f[u, v] for f in self.funcs for n in range(f.outputs())]
        words = [word for value in values for word in as_words(hl.Expr(value))]
        return sum(words[1:], words[0] * rng.choice([1, 3, 0x01010101]))


def padded_input(c: Case, rng: Random) -> hl.Func:
    width, height = rng.randint(9, 50), 16
    image = c.random("src", rng.choice(["uint8", "int8", "uint16", "int16", "int32"]), width, height)
    # Wrapping at a size that is unknown costs two divisions a tap, and FXC's time with them, so it is the rarer kind.
    bounds = [(0, width), (0, height)] if rng.random() < 0.8 else [(0, image.width()), (0, height)]
    conditions = hl.BoundaryConditions
    if rng.random() < 0.2:
        return conditions.constant_exterior(image, hl.cast(image.type(), 7), bounds)
    wrapping = [conditions.repeat_image, conditions.mirror_image, conditions.mirror_interior]
    return rng.choice([conditions.repeat_edge, rng.choice(wrapping)])(image, bounds)


def define(rng: Random, name: str, source: Stage, types: list[hl.Type], reach: hl.Expr | None) -> hl.Func:
    """A stage that reads `source` at a few places. With a `reach`, how far depends on a parameter."""
    u = rng.choice([x + 0] * 5 + [x / 2, 40 - x])
    taps = [source.at(rng, u + rng.randint(-1, 1), y + rng.randint(-1, 1)) for _ in range(2)]
    if reach is not None:
        taps[1] = source.at(rng, u + reach, y)
    if rng.random() < 0.25:
        r = hl.RDom([(0, rng.randint(2, 3))], f"{name}_r")
        taps[0] = rng.choice([hl.sum, hl.maximum, hl.minimum])(source.at(rng, u + r.x, y))
    mixed = taps[0] + taps[1] * 5
    expressions = Expressions(rng, lambda t: hl.reinterpret(t, hl.cast(hl.UInt(t.bits()), rng.choice([mixed, *taps]))))

    def value(t: hl.Type) -> hl.Expr:
        """Keeps the taps' variety, which a random expression alone soon loses."""
        made = expressions.any(t, rng.randint(0, 1))
        if t in FLOATS:
            return hl.select(mixed % 3 == 0, made, hl.cast(t, hl.f32(hl.i8(mixed)) * 0.125))
        return made ^ (mixed % 3 == 0 if t.is_bool() else hl.cast(t, mixed >> 1))

    f = hl.Func(name)
    f[x, y] = tuple(map(value, types))
    return f


def chain(c: Case, rng: Random, places: list[str], dynamic: bool) -> list[Stage]:
    """One stage for each place, and then the output."""
    reach = hl.clamp(c.scalar("reach", "int32", 2), 0, 3) if dynamic else None
    stages = [Stage(padded_input(c, rng), "inline")]
    for number, place in enumerate(places):
        # A thread's own array moves to a buffer too, if Halide cannot bound its size.
        allowed = [*INTEGERS, *FLOATS, hl.Bool()] if place in ("inline", "shared") else BUFFER_TYPES
        types = rng.choices(allowed, k=2 if rng.random() < 0.2 else 1)
        own_reach = reach if rng.random() < 0.5 else None
        if place == "kernel" and rng.random() < 0.25 and all(p in ("kernel", "inline") for p in places[:number]):
            twin = define(rng, f"twin{number}", stages[-1], [rng.choice(allowed)], own_reach)
        else:
            twin = None
        stages.append(Stage(define(rng, f"stage{number}", stages[-1], types, own_reach), place, twin))
    output_type = rng.choice([*NARROW, *WORDS, hl.Float(32)])
    stages.append(Stage(define(rng, "out", stages[-1], [output_type], reach), "kernel"))
    c.output(stages[-1].func, rng.randint(33, 70), rng.randint(9, 21))
    return stages[1:]


def schedule_kernel(rng: Random, stage: Stage, is_output: bool, flag: hl.Param) -> None:
    lanes = rng.choice([1, 1, 1, 2, 3, 4, 4, 5, 8, 16])
    rows = rng.choice([1, 1, 2]) if lanes < 5 else 1
    width, height = rng.choice([n for n in (2, 3, 4, 8, 16, 32) if n * lanes <= 32]), rng.choice([1, 2, 3, 4])
    tails = [TAIL.GuardWithIf, TAIL.ShiftInwards] + [TAIL.RoundUp] * (not is_output)
    # Fused loops must agree on their bounds, which shifting would disturb.
    inner, outer = (rng.choice(tails) if stage.twin is None else TAIL.GuardWithIf for _ in range(2))
    as_vector = rng.random() < 0.8
    for f in stage.funcs:
        if lanes > 1:
            f.split(x, x, xv, lanes, inner)
            f.vectorize(xv) if as_vector else f.unroll(xv)
        if rows > 1:
            f.split(y, y, yv, rows, inner).reorder(yv, x, y).unroll(yv)
        f.gpu_tile(x, y, xi, yi, width, height, outer)
    if stage.twin is not None:
        stage.twin.compute_with(stage.func, xi)
    elif is_output and rng.random() < 0.3:
        stage.func.specialize(flag)


def schedule_shared(rng: Random, f: hl.Func, kernel: hl.Func) -> None:
    f.compute_at(kernel, x)
    lanes = rng.choice([1, 1, 2, 4])
    if lanes > 1:
        f.split(x, x, xv, lanes, rng.choice([TAIL.RoundUp, TAIL.GuardWithIf])).vectorize(xv)
    f.tile(x, y, xi, yi, rng.choice([4, 8]), rng.choice([2, 4]), TAIL.GuardWithIf).gpu_threads(xi, yi)


def schedule_in_thread(rng: Random, stage: Stage, consumer: hl.Func) -> None:
    f = stage.func.compute_at(consumer, xi)
    if stage.place == "heap":
        f.store_in(hl.MemoryType.Heap)
    if rng.random() < 0.4:
        f.vectorize(x, rng.choice([2, 3, 4]), rng.choice([TAIL.RoundUp, TAIL.GuardWithIf]))


def stencil(c: Case, rng: Random) -> hl.Func:
    places, dynamic = rng.choices(PLACES, k=rng.randint(1, 3)), rng.random() < 0.3
    # Inlining twice over multiplies the code, and FXC's time with it.
    places = [place if places[n - 1 : n] != ["inline"] else "kernel" for n, place in enumerate(places)]
    stages = chain(c, rng, places, dynamic)
    flag = c.scalar("flag", "bool", rng.random() < 0.5)
    # Walking from the output: the current kernel, and the nearest consumer that has thread loops of its own.
    kernel = threaded = stages[-1].func
    for stage in reversed(stages):
        if stage.place == "kernel" or not c.gpu:
            for f in stage.funcs:
                f.compute_root()
        if not c.gpu or stage.place == "inline":
            continue
        if stage.place == "kernel":
            schedule_kernel(rng, stage, stage is stages[-1], flag)
            kernel = threaded = stage.func
        elif stage.place == "shared":
            schedule_shared(rng, stage.func, kernel)
            threaded = stage.func
        else:
            schedule_in_thread(rng, stage, threaded)
    return stages[-1].func


AUTOSCHEDULERS = {
    "Mullapudi2016": {"experimental_gpu_schedule": "1"},
    "Li2018": {},
    "Anderson2021": {"parallelism": "8", "beam_size": "1", "num_passes": "1"},
}


def autoscheduled(c: Case, rng: Random) -> hl.Func:
    stages = chain(c, rng, ["heap"] * rng.randint(1, 2), dynamic=False)
    out = c.output(stages[-1].func, 128, 64)
    if not c.gpu:
        for stage in stages:
            stage.func.compute_root()
        return out
    image, data = c.arguments[0]
    image.set_estimates([(0, extent) for extent in data.shape[::-1]])
    out.set_estimates([(0, extent) for extent in c.shape])
    name = rng.choice(list(AUTOSCHEDULERS))
    hl.load_plugin(str(next(Path(hl.install_dir()).glob(f"lib*/libautoschedule_{name.lower()}.so"))))
    parameters = hl.AutoschedulerParams(name, AUTOSCHEDULERS[name])
    hl.Pipeline(out).apply_autoscheduler(hl.Target("x86-64-windows-d3d12compute"), parameters)
    return out
