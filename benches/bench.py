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
from fxc import Host
from model import CUDA, HALIDE, StepFailed
from prepare import Preparer
from replay import ROUNDS, replay
from report import report

ROOT = Path(__file__).resolve().parent.parent
YARDSTICK = ROOT / "tests/yardstick"
YARDSTICK_HOME = Path(os.environ.get("YARDSTICK_HOME", Path.home() / ".cache/yardstick"))


def variant(text: str) -> tuple[str, list[str]]:
    name, _, options = text.partition("=")
    if not re.fullmatch(r"[\w-]+", name) or name in (HALIDE, CUDA):
        raise argparse.ArgumentTypeError(f"`{name}` cannot name a variant")
    return name, shlex.split(options)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", default=["apps.*"], help="app names or globs; `holdout.*` is the held-out set")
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
    add("--rounds", type=int, default=ROUNDS, help="a GPU time is the median of this many")
    add("--work", type=Path, default=ROOT / "target/bench", help="folder for working files and the bundle")
    add("--json", type=Path, help="also write the measurements here")
    options = parser.parse_intermixed_args()
    if options.under and (options.under[1:2] != ["halide"] or options.under[-1] != "--"):
        parser.error("--under takes `SYLVITE halide [OPTIONS] --`")
    if options.variant and not options.under:
        parser.error("--variant needs --under")
    if min(options.scale, options.repeats, options.rounds) < 1:
        parser.error("--scale, --repeats and --rounds must be at least 1")
    return options


def matching_apps(globs: list[str]) -> list[str]:
    """Leaves out the cases that Halide's own back end gets wrong, since they have nothing to compare with."""
    for module in ("apps", "more", "plain", "holdout"):
        importlib.import_module(module)
    known = json.loads((YARDSTICK / "halide-21.json").read_text())
    comparable = [name for name in CASES if name not in known or known[name]["verdict"] == "ok"]
    return [name for name in comparable if any(fnmatch.fnmatch(name, glob) for glob in globs)]


def main() -> int:
    options = parse_options()
    if not (apps := matching_apps(options.only)):
        sys.exit("no app matches")
    os.environ.setdefault("SYLVITE_DXC", str(YARDSTICK_HOME / "libdxcompiler.so"))
    work = options.work.resolve()
    bundle = work / "bundle"
    variants = {"sylvite": options.under[2:-1], **dict(options.variant)} if options.under else {}
    capturer = Capturer(work, options.scale, options.reuse, options.repeats)
    with nullcontext() if options.no_fxc else Host() as fxc:
        results = Preparer(capturer, bundle, options.under, variants, options.repeats, fxc).prepare(apps)
    print(f"the bundle is in {bundle}", file=sys.stderr)
    return report(results if options.prepare else replay(bundle, apps, options.rounds), options.json)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (StepFailed, OSError) as error:
        sys.exit(f"error: {error}")
