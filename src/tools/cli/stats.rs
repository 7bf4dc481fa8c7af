//! `--stats` and `--time-passes`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use sylvite_passes::Step;

use crate::tools::measure::operations;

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

impl Row {
    pub fn of(step: &Step, timed: bool) -> Row {
        Row {
            pass: step.pass.name(),
            microseconds: timed.then_some(step.time.as_micros()),
            kernels_changed: step.changed().into(),
            operations_before: operations(step.before),
            operations_after: operations(step.after),
            cost_after: step.cost(),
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
        for (name, count) in &other.counters {
            *self.counters.entry(name.clone()).or_default() += count;
        }
    }
}

/// Each kernel's rows, and their sums. JSON also holds the warnings that would have shared its stream.
pub fn report(kernels: &[(&str, &[Row])], format: Format, with_counters: bool, warnings: &[String]) -> String {
    // A kernel that failed has fewer rows than the others.
    let pass_count = kernels.iter().map(|(_, rows)| rows.len()).max().unwrap_or(0);
    let mut totals = vec![Row::default(); pass_count];
    for (_, rows) in kernels {
        for (total, row) in totals.iter_mut().zip(*rows) {
            total.add(row);
        }
    }
    match format {
        Format::Table => table(&totals, with_counters),
        Format::Json => {
            let kernels: Vec<_> = kernels.iter().map(|(name, rows)| json!({"name": name, "passes": rows})).collect();
            format!(
                "{:#}\n",
                json!({"version": FORMAT_VERSION, "passes": totals, "kernels": kernels, "warnings": warnings})
            )
        }
    }
}

fn table(rows: &[Row], with_counters: bool) -> String {
    let total_time: Option<u128> = rows.iter().map(|row| row.microseconds).sum();
    let time_heading = if total_time.is_some() { "        ms" } else { "" };
    let mut text = format!("{:22}{time_heading}{:>12}{:>8}{:>10}\n", "pass", "operations", "change", "cost");
    for row in rows {
        let time = row.microseconds.map(milliseconds).unwrap_or_default();
        let change = row.operations_after as i64 - row.operations_before as i64;
        let change = if row.kernels_changed > 0 { format!("{change:+}") } else { String::new() };
        text += &format!("{:22}{time}{:12}{change:>8}{:10}\n", row.pass, row.operations_after, row.cost_after);
        if with_counters {
            for (name, count) in &row.counters {
                text += &format!("{count:8}  {name}\n");
            }
        }
    }
    if let Some(total_time) = total_time {
        text += &format!("{:22}{}\n", "total", milliseconds(total_time));
    }
    text
}

fn milliseconds(microseconds: u128) -> String {
    format!("{:10.3}", microseconds as f64 / 1e3)
}
