"""Prints the measurements as Markdown tables: each set of apps, with each variant beside Halide's own back end."""

import itertools
import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from model import CUDA, HALIDE, Results, Variant

Apps = dict[str, dict[str, Variant]]


@dataclass
class Table:
    title: str
    # The measures that add up to a cell, and the factor that gives the title's unit.
    measures: tuple[str, ...]
    factor: float
    decimals: int
    # Whether ratios are the baseline's figure over the variant's, so that more is better.
    as_speed_up: bool = False
    has_sum: bool = True
    # The variant that the others are compared with, or else a measure that each variant has of its own.
    baseline: str = HALIDE

    def value(self, variant: Variant) -> float | None:
        found = variant["measures"]
        return sum(found[key] for key in self.measures) * self.factor if found.keys() >= set(self.measures) else None

    def baseline_value(self, variants: dict[str, Variant]) -> float | None:
        if self.baseline in variants:
            return self.value(variants[self.baseline])
        found = (variant["measures"].get(self.baseline) for variant in variants.values())
        return next((value * self.factor for value in found if value), None)

    def ratio(self, value: float, baseline: float) -> float:
        return baseline / value if self.as_speed_up else value / baseline

    def cell(self, value: float | None, baseline: float | None) -> str:
        if value is None:
            return "–"
        return f"{value:,.{self.decimals}f}" + (f" ({self.ratio(value, baseline):.2f}×)" if value and baseline else "")

    def lines(self, apps: Apps) -> list[str]:
        baseline = [self.baseline_value(variants) for variants in apps.values()]
        if not any(baseline):
            return []
        summaries = ["**Geometric mean**", "**Median**", "**Worst**", "**Sum**"]
        columns = [["App", "---", *apps, *summaries], [self.baseline, "--:", *self.column(baseline, None)]]
        for name in next(iter(apps.values())):
            values = [self.value(variants[name]) for variants in apps.values()]
            if name != self.baseline and any(value is not None for value in values):
                columns.append([name, "--:", *self.column(values, baseline)])
        return markdown(self.title, (row for row in zip(*columns, strict=True) if any(row[1:])))

    def column(self, values: list[float | None], baseline: list[float | None] | None) -> list[str]:
        beside = list(zip(values, baseline or [None] * len(values), strict=True))
        pairs = [(value, base) for value, base in beside if value and base]
        mean = median = worst = ""
        total = self.cell(sum(filter(None, values)), None)
        if pairs:
            ratios = [self.ratio(*pair) for pair in pairs]
            partial = f" on {len(pairs)} of {len(values)}" if len(pairs) < len(values) else ""
            mean = f"**{statistics.geometric_mean(ratios):.3f}×**{partial}"
            median = f"{statistics.median(ratios):.2f}×"
            worst = f"{(min if self.as_speed_up else max)(ratios):.2f}×"
            total = self.cell(sum(value for value, _ in pairs), sum(base for _, base in pairs)) + partial
        return [*(self.cell(*pair) for pair in beside), mean, median, worst, total if self.has_sum else ""]


GPU = ("gpu_seconds",)
TABLES = [
    Table("GPU time, µs (speed-up)", GPU, 1e6, 1, as_speed_up=True, has_sum=False),
    Table("GPU time, µs (over CUDA's)", GPU, 1e6, 1, has_sum=False, baseline=CUDA),
    Table("GPU time, µs (over the unavoidable traffic's)", GPU, 1e6, 1, has_sum=False, baseline="traffic_seconds"),
    Table("DXBC instruction slots", ("slots",), 1, 0),
    Table("FXC time, ms", ("fxc_seconds",), 1e3, 0),
    Table("Back end's time inside Halide, ms", ("back_end_seconds",), 1e3, 2),
    Table("Back end's time plus FXC's, ms", ("back_end_seconds", "fxc_seconds"), 1e3, 0),
    Table("Growth of Halide's process in the back end, MiB", ("grown_kib",), 1 / 1024, 1, has_sum=False),
    Table("`sylvite compile`: time from start to exit, ms", ("compile_seconds",), 1e3, 1, baseline="sylvite"),
    Table("`sylvite compile`: peak memory, MiB", ("compile_peak_kib",), 1 / 1024, 1, has_sum=False, baseline="sylvite"),
]


def markdown(title: str, rows: Iterable[Iterable[str]]) -> list[str]:
    return [f"### {title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]


def launch_table(app: str, variants: dict[str, Variant]) -> list[str]:
    timed = {name: variant for name, variant in variants.items() if "launch_seconds" in variant}
    if not timed:
        return []
    columns = [["Launch", "---", *(dispatch["entry"] for dispatch in list(timed.values())[-1]["dispatches"])]]
    for name, variant in timed.items():
        columns.append([name, "--:", *(f"{seconds * 1e6:,.1f}" for seconds in variant["launch_seconds"])])
    return markdown(f"{app}: each launch alone, µs", zip(*columns, strict=True))


def report(results: Results, json_file: Path | None) -> int:
    """Prints everything, and returns the exit status: 1 if any variant failed or gave a wrong answer."""
    apps = results["apps"]
    if not apps:
        raise SystemExit("no app matches")
    print(f"Scale {results['scale']}, {results['images']} images.", end=" ")
    if "device" in results:
        print(f"GPU: {results['device']}, which copies at {results['bytes_per_second'] / 1e9:,.0f} GB/s.\n")
    else:
        print("No GPU run.\n")
    for name, members in itertools.groupby(apps.items(), key=lambda item: item[0].split(".")[0]):
        in_set = dict(members)
        print(f"## {name}\n")
        print("\n".join(line for table in TABLES for line in table.lines(in_set)))
        print("\n".join(line for app, variants in in_set.items() for line in launch_table(app, variants)))
    failures = [(app, name, v["failure"]) for app in apps for name, v in apps[app].items() if "failure" in v]
    if failures:
        print("## Failures\n")
    for app, name, failure in failures:
        print(f"- {app}, {name}: {' '.join(failure.split())}")
    if json_file:
        json_file.write_text(json.dumps({**results, "apps": {app: kept(apps[app]) for app in apps}}, indent=1) + "\n")
    return int(bool(failures))


def kept(variants: dict[str, Variant]) -> dict[str, object]:
    return {
        name: {
            **variant["measures"],
            "launch_seconds": variant.get("launch_seconds"),
            "failure": variant.get("failure"),
        }
        for name, variant in variants.items()
    }
