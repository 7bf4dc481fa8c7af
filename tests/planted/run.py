#!/usr/bin/env python3
"""Plants each bug of bugs.toml, and checks that a two-minute campaign catches it and reduces it to a few lines.

The bugs go into a copy of the tree, all at once and each behind an environment variable, so it is built only once and
Sylvite's own source has no switch.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SCRATCH = ROOT / "target" / "planted"
# Unless the bug gives its own `lines`.
MAX_LINES = 19

SWITCH = """
#[doc(hidden)]
pub fn planted(name: &str) -> bool {
    static CHOSEN: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("PLANTED_BUG").unwrap_or_default());
    *CHOSEN == name
}
"""

Bug = dict[str, Any]


def patched_sources(bugs: dict[str, Bug]) -> dict[str, str]:
    """The text of each file that has a bug in it."""
    sources = {"src/ir/lib.rs": (ROOT / "src/ir/lib.rs").read_text() + SWITCH}
    for name, bug in bugs.items():
        if "file" not in bug:
            continue
        text = sources.setdefault(bug["file"], (ROOT / bug["file"]).read_text())
        before, right, after = re.split("[«»]", bug["code"])
        if text.count(before + right + after) != 1:
            sys.exit(f"{name}: its code does not occur exactly once in {bug['file']}; update bugs.toml")
        either = f'(if sylvite_ir::planted("{name}") {{ {bug["wrong"]} }} else {{ {right} }})'
        sources[bug["file"]] = text.replace(before + right + after, before + either + after)
    return sources


def build(sources: dict[str, str]) -> Path:
    """Builds the copy. Files that have not changed keep their dates, so a second run is quick."""
    tree = SCRATCH / "tree"
    files = ["git", "ls-files", "-zco", "--exclude-standard"]
    listing = subprocess.run(files, cwd=ROOT, check=True, stdout=subprocess.PIPE)
    names = {name for name in os.fsdecode(listing.stdout).split("\0") if (ROOT / name).is_file()}
    for old in list(tree.rglob("*")):
        if old.is_file() and old.relative_to(tree).as_posix() not in names:
            old.unlink()
    for name in names:
        wanted, copy = sources[name].encode() if name in sources else (ROOT / name).read_bytes(), tree / name
        if not copy.exists() or copy.read_bytes() != wanted:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(wanted)
    command = ["cargo", "build", "--quiet", "--release", "--bin", "sylvite", "--target-dir", str(SCRATCH / "target")]
    built = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if built.returncode != 0:
        sys.exit(built.stderr)
    return SCRATCH / "target" / "release" / "sylvite"


def campaign(sylvite: Path, name: str, bug: Bug) -> tuple[int, str, int] | None:
    """The cases that it took to find something, the cause, and the lines of the reduced kernel."""
    out = SCRATCH / "findings" / name
    shutil.rmtree(out, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder) / "planted.rules"
        rules.write_text(f"rules 1\n{bug.get('rule', '')}\n")
        flags = ["--oracle", bug.get("oracle", "interpreter"), "--rules", str(rules), "--out", str(out)]
        command = [str(sylvite), "fuzz", "--seed", "1", "--jobs", "1", "--time", "2m", "--fail-fast", *flags]
        run = subprocess.run(command, env=os.environ | {"PLANTED_BUG": name}, capture_output=True, text=True)
    if run.returncode == 0:
        return None
    reduced = next(out.glob("*.syl"), None)
    if reduced is None:
        sys.exit(f"{name}: the campaign did not run:\n{run.stderr}")
    # The same kernel must pass without the bug, or the campaign has found another.
    replay = [str(sylvite), "fuzz", "--oracle", bug.get("oracle", "interpreter"), "--replay", str(reduced)]
    if subprocess.run(replay, capture_output=True).returncode != 0:
        sys.exit(f"{name}: {reduced} fails with no bug planted")
    ledger = json.loads(next(out.glob("*.json")).read_text())
    lines = [line for line in reduced.read_text().splitlines() if not line.startswith("//")]
    return ledger["done"], next(iter(ledger["findings"])), len(lines)


def main() -> int:
    bugs: dict[str, Bug] = tomllib.loads((HERE / "bugs.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="BUG", help="the bugs to try (default: all)")
    parser.add_argument("--check", action="store_true", help="only check that every bug still fits the source")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(bugs):
        parser.error(f"bugs.toml has no {', '.join(sorted(unknown))}")
    sources = patched_sources(bugs)
    if arguments.check:
        return 0

    sylvite, names, caught = build(sources), arguments.names or list(bugs), 0
    print(f"{'bug':32}{'cases':>7}{'seconds':>9}{'lines':>7}  cause")
    for name in names:
        started = time.monotonic()
        found = campaign(sylvite, name, bugs[name])
        cases, cause, lines = found or (0, "MISSED", 0)
        caught += found is not None and lines <= bugs[name].get("lines", MAX_LINES)
        print(f"{name:32}{cases:7}{time.monotonic() - started:9.1f}{lines:7}  {cause}", flush=True)
    print(f"{caught} of {len(names)} were caught and reduced far enough")
    return caught != len(names)


if __name__ == "__main__":
    sys.exit(main())
