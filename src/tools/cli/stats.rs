//! `--stats` and `--time-passes`.

use std::collections::BTreeMap;

use serde::Serialize;
use sylvite_ir::Kernel;
use sylvite_passes::{Step, analysis};

/// The version of the JSON.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// What one pass did, to one kernel or to all.
#[derive(Clone, Default, Serialize)]
pub struct Row {
    pass: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    microseconds: Option<u128>,
    kernels_changed: usize,
    operations_before: usize,
    operations_after: usize,
    cost_after: u64,
    counters: BTreeMap<String, u64>,
}

/// A kernel's operations and statements.
pub fn operations(kernel: &Kernel) -> usize {
    kernel.values().filter(|&value| kernel.op(value).is_some()).count() + kernel.stmts().count()
}

impl Row {
    pub fn of(step: &Step, timed: bool) -> Row {
        Row {
            pass: step.pass.name(),
            microseconds: timed.then_some(step.time.as_micros()),
            kernels_changed: step.changed().into(),
            operations_before: operations(step.before),
            operations_after: operations(step.after),
            cost_after: analysis::cost(step.after),
            counters: step.counters.clone(),
        }
    }

    fn add(&mut self, other: &Row) {
        self.pass = other.pass;
        self.microseconds = other.microseconds.map(|more| more + self.microseconds.unwrap_or(0));
        self.kernels_changed += other.kernels_changed;
        self.operations_before += other.operations_before;
        self.operations_after += other.operations_after;
        self.cost_after += other.cost_after;
        other.counters.iter().for_each(|(name, count)| *self.counters.entry(name.clone()).or_default() += count);
    }
}

/// Each kernel's rows, and their sums.
pub fn report(kernels: &[(&str, &[Row])], format: Format, with_counters: bool) -> String {
    let mut totals = vec![Row::default(); kernels.iter().map(|(_, rows)| rows.len()).max().unwrap_or(0)];
    kernels.iter().flat_map(|(_, rows)| rows.iter().enumerate()).for_each(|(position, row)| totals[position].add(row));
    if format == Format::Table {
        return table(&totals, with_counters);
    }
    let each: Vec<_> = kernels.iter().map(|(name, rows)| serde_json::json!({"name": name, "passes": rows})).collect();
    format!("{:#}\n", serde_json::json!({"version": FORMAT_VERSION, "passes": totals, "kernels": each}))
}

fn table(rows: &[Row], with_counters: bool) -> String {
    let total: Option<u128> = rows.iter().map(|row| row.microseconds).sum();
    let time = |micros: Option<u128>| micros.map_or(String::new(), |micros| format!("{:10.3}", micros as f64 / 1e3));
    let heading = total.map_or("", |_| "        ms");
    let mut text = format!("{:22}{heading}{:>12}{:>8}{:>10}\n", "pass", "operations", "change", "cost");
    for row in rows {
        let change = row.operations_after as i64 - row.operations_before as i64;
        let change = if row.kernels_changed > 0 { format!("{change:+}") } else { "".into() };
        let Row { pass, operations_after, cost_after, .. } = row;
        text += &format!("{pass:22}{}{operations_after:12}{change:>8}{cost_after:10}\n", time(row.microseconds));
        text.extend(row.counters.iter().filter(|_| with_counters).map(|(name, count)| format!("{count:8}  {name}\n")));
    }
    text + &total.map_or(String::new(), |_| format!("{:22}{}\n", "total", time(total)))
}
