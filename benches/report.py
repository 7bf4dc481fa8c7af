"""Prints the measurements as Markdown tables, each variant beside Halide's own D3D12 back end."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from model import HALIDE, Results, Variant


@dataclass
class Table:
    title: str
    # The measures that add up to a cell, and the factor that gives the title's unit.
    measures: tuple[str, ...]
    factor: float
    decimals: int
    # Whether ratios are Halide's figure over the variant's, so that more is better.
    as_speed_up: bool = False
    has_sum: bool = True

    def value(self, variant: Variant) -> float | None:
        found = variant["measures"]
        return sum(found[key] for key in self.measures) * self.factor if found.keys() >= set(self.measures) else None

    def ratio(self, value: float, baseline: float) -> float:
        return baseline / value if self.as_speed_up else value / baseline

    def cell(self, value: float | None, baseline: float | None) -> str:
        if value is None:
            return "–"
        return f"{value:,.{self.decimals}f}" + (f" ({self.ratio(value, baseline):.2f}×)" if value and baseline else "")

    def lines(self, apps: dict[str, dict[str, Variant]]) -> list[str]:
        names = next(iter(apps.values()))
        columns = {name: [self.value(variants[name]) for variants in apps.values()] for name in names}
        baseline = columns[HALIDE]
        columns = {name: values for name, values in columns.items() if any(value is not None for value in values)}
        if not columns:
            return []
        labels = ["App", "---", *apps, "**Geometric mean**", "**Worst**", *(["**Sum**"] if self.has_sum else [])]
        cells = [
            [name, "--:", *self.column(values, None if name == HALIDE else baseline)]
            for name, values in columns.items()
        ]
        rows = [row for row in zip(labels, *cells, strict=True) if any(row[1:])]
        return [f"### {self.title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]

    def column(self, values: list[float | None], baseline: list[float | None] | None) -> list[str]:
        beside = list(zip(values, baseline or [None] * len(values), strict=True))
        pairs = [(value, base) for value, base in beside if value and base]
        mean = worst = ""
        total = self.cell(sum(filter(None, values)), None)
        if pairs:
            ratios = [self.ratio(*pair) for pair in pairs]
            partial = f" on {len(pairs)} of {len(values)}" if len(pairs) < len(values) else ""
            mean = f"**{statistics.geometric_mean(ratios):.3f}×**{partial}"
            worst = f"{(min if self.as_speed_up else max)(ratios):.2f}×"
            total = self.cell(sum(value for value, _ in pairs), sum(base for _, base in pairs)) + partial
        return [*(self.cell(*pair) for pair in beside), mean, worst, *([total] if self.has_sum else [])]


TABLES = [
    Table("GPU time, µs (speed-up)", ("gpu_seconds",), 1e6, 1, as_speed_up=True, has_sum=False),
    Table("DXBC instruction slots", ("slots",), 1, 0),
    Table("FXC time, ms", ("fxc_seconds",), 1e3, 0),
    Table("Back end's time inside Halide, ms", ("back_end_seconds",), 1e3, 2),
    Table("Back end's time plus FXC's, ms", ("back_end_seconds", "fxc_seconds"), 1e3, 0),
    Table("Growth of Halide's process in the back end, MiB", ("grown_kib",), 1 / 1024, 1, has_sum=False),
    Table("`sylvite compile`: time from start to exit, ms", ("compile_seconds",), 1e3, 1),
    Table("`sylvite compile`: peak memory, MiB", ("compile_peak_kib",), 1 / 1024, 1, has_sum=False),
]


def report(results: Results, json_file: Path | None) -> int:
    """Prints everything, and returns the exit status: 1 if any variant failed or gave a wrong answer."""
    apps = results["apps"]
    if not apps:
        raise SystemExit("no app matches")
    print(f"Scale {results['scale']}. " + (f"GPU: {results['device']}.\n" if "device" in results else "No GPU run.\n"))
    print("\n".join(line for table in TABLES for line in table.lines(apps)))
    failures = [(app, name, v["failure"]) for app in apps for name, v in apps[app].items() if "failure" in v]
    if failures:
        print("### Failures\n")
    for app, name, failure in failures:
        print(f"- {app}, {name}: {' '.join(failure.split())}")
    if json_file:
        kept = {
            app: {name: {**v["measures"], "failure": v.get("failure")} for name, v in variants.items()}
            for app, variants in apps.items()
        }
        json_file.write_text(json.dumps({**results, "apps": kept}, indent=1) + "\n")
    return int(bool(failures))
