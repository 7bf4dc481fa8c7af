"""Compares Sylvite with Halide's own back ends, app by app."""

import argparse
import fnmatch
import importlib
import json
import os
import re
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

from capture import Capturer
from case import CASES
from data import NOISE, SMOOTH
from fxc import Host
from model import CUDA, HALIDE, StepFailed
from prepare import Preparer
from replay import add_replay_options, replay
from report import report

ROOT = Path(__file__).resolve().parent.parent
YARDSTICK = ROOT / "tests/yardstick"
OWN_CASES = [YARDSTICK / name for name in ("cases/apps.py", "tuned", "expert", "holdout")]
CUDA_ONLY = ("lanes.", "variants.atomic")
YARDSTICK_HOME = Path(os.environ.get("YARDSTICK_HOME", Path.home() / ".cache/yardstick"))


def variant(text: str) -> tuple[str, list[str]]:
    name, _, options = text.partition("=")
    if not re.fullmatch(r"[\w-]+", name) or name in (HALIDE, CUDA):
        raise argparse.ArgumentTypeError(f"`{name}` cannot name a variant")
    return name, shlex.split(options)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help="app names or globs; `holdout.*` is the held-out set")
    add("--cases", type=Path, action="append", help="a file or folder of cases, in place of the project's own")
    add("--images", choices=[NOISE, SMOOTH], default=NOISE, help="what the large inputs hold")
    add(
        "--under",
        type=shlex.split,
        default=[str(ROOT / "target/release/sylvite"), "halide", "--"],
        help="`SYLVITE halide [OPTIONS] --`, or nothing to measure only Halide",
    )
    add("--variant", type=variant, action="append", default=[], metavar="NAME=OPTIONS", help="for `sylvite compile`")
    add("--prepare", action="store_true", help="stop once the bundle is made, to replay it on another machine")
    add("--reuse", action="store_true", help="keep the last run's launches and saved IR")
    add("--no-fxc", action="store_true", help="leave out slots and FXC's time")
    add("--scale", type=int, default=int(os.environ.get("YARDSTICK_SCALE", 32)), help="32 is about 12 megapixels")
    add("--repeats", type=int, default=3, help="a compiler's time is the best of this many")
    add("--work", type=Path, default=ROOT / "target/bench", help="folder for working files and the bundle")
    add_replay_options(parser)
    options = parser.parse_intermixed_args()
    if options.under and (options.under[1:2] != ["halide"] or options.under[-1] != "--"):
        parser.error("--under takes `SYLVITE halide [OPTIONS] --`")
    if options.variant and not options.under:
        parser.error("--variant needs --under")
    if min(options.scale, options.repeats, options.rounds) < 1:
        parser.error("--scale, --repeats and --rounds must be at least 1")
    return options


def import_cases(places: list[Path]) -> dict[str, str]:
    """Returns what Halide's own back end is known to make of each case."""
    verdicts: dict[str, str] = {}
    files = [file for place in places for file in (sorted(place.glob("*.py")) if place.is_dir() else [place])]
    for folder in dict.fromkeys([YARDSTICK / "cases", *(file.parent.resolve() for file in files)]):
        # The processes that run Halide import them too.
        os.environ["PYTHONPATH"] += f"{os.pathsep}{folder}"
        sys.path.append(str(folder))
        for known in (folder.parent / "halide-21.json", folder / "halide-21.json"):
            if known.exists():
                verdicts |= {name: result["verdict"] for name, result in json.loads(known.read_text()).items()}
    for file in files:
        importlib.import_module(file.stem)
    return verdicts


def matching_apps(options: argparse.Namespace) -> dict[str, bool]:
    """Each app, and whether Halide's own D3D12 back end runs it. The others are left out, unless it refuses a
    schedule that its CUDA back end takes."""
    verdicts = import_cases(options.cases or OWN_CASES)
    globs = options.only or ["*" if options.cases else "apps.*"]
    names = [name for name in CASES if any(fnmatch.fnmatch(name, glob) for glob in globs)]
    runs = {name: verdicts.get(name, "ok") == "ok" for name in names}
    return {name: runs[name] for name in names if runs[name] or name.startswith(CUDA_ONLY)}


def main() -> int:
    options = parse_options()
    if not (apps := matching_apps(options)):
        sys.exit("no app matches")
    os.environ.setdefault("SYLVITE_DXC", str(YARDSTICK_HOME / "libdxcompiler.so"))
    work = options.work.resolve()
    bundle = work / "bundle"
    variants = {"sylvite": options.under[2:-1], **dict(options.variant)} if options.under else {}
    capturer = Capturer(work, options.scale, options.images, options.reuse, options.repeats)
    with nullcontext() if options.no_fxc else Host() as fxc:
        results = Preparer(capturer, bundle, options.under, variants, options.repeats, fxc).prepare(apps)
    print(f"the bundle is in {bundle}", file=sys.stderr)
    if not options.prepare:
        results = replay(bundle, list(apps), options.rounds, options.launches)
    return report(results, options.json)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (StepFailed, OSError) as error:
        sys.exit(f"error: {error}")
