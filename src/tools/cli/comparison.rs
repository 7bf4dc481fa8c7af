//! What `sylvite compare` writes.

use serde::Serialize;
use serde_json::{Value, json};

use super::failure::Failure;

/// The version of the JSON.
const FORMAT_VERSION: u32 = 1;
/// How many of a variant's largest wins are named, and how many of its losses.
const LARGEST: usize = 3;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, Serialize)]
pub struct Figures {
    pub operations: u64,
    pub cost: u64,
    pub microseconds: u64,
    pub slots: Option<u64>,
}

impl Figures {
    fn total(all: impl Iterator<Item = Figures>) -> Figures {
        let zero = Figures { operations: 0, cost: 0, microseconds: 0, slots: None };
        let add = |a: Figures, b: Figures| Figures {
            operations: a.operations + b.operations,
            cost: a.cost.saturating_add(b.cost),
            microseconds: a.microseconds + b.microseconds,
            slots: a.slots.zip(b.slots).map(|(a, b)| a + b),
        };
        all.reduce(add).unwrap_or(zero)
    }

    fn columns(self) -> [Option<u64>; 4] {
        [Some(self.operations), Some(self.cost), Some(self.microseconds), self.slots]
    }
}

/// One kernel under one variant.
pub struct Row {
    pub file: String,
    pub kernel: String,
    /// The error is why it did not compile.
    pub outcome: Result<Figures, String>,
}

pub struct Variant {
    pub name: String,
    pub flags: String,
    /// Of the same kernels in every variant.
    pub rows: Vec<Row>,
}

/// The baseline comes first.
pub struct Comparison {
    pub variants: Vec<Variant>,
}

/// A kernel that a variant compiles, beside the baseline.
#[derive(Clone, Copy)]
struct Pair<'c> {
    row: &'c Row,
    before: Figures,
    after: Figures,
}

impl Pair<'_> {
    /// In operations, and then in cost.
    fn change(&self) -> (i128, i128) {
        let difference = |before: u64, after: u64| i128::from(after) - i128::from(before);
        (difference(self.before.operations, self.after.operations), difference(self.before.cost, self.after.cost))
    }
}

/// What a variant comes to. Both totals are over the kernels that it compiles.
struct Summary<'c> {
    before: Figures,
    after: Figures,
    wins: Vec<Pair<'c>>,
    losses: Vec<Pair<'c>>,
}

impl Comparison {
    pub fn write(&self, format: Format) -> Result<Vec<u8>, Failure> {
        match format {
            Format::Table => Ok(self.table().into()),
            Format::Csv => self.csv().map_err(|error| Failure::new(error.to_string())),
            Format::Json => Ok(format!("{:#}\n", self.json()).into()),
        }
    }

    fn summary<'c>(&self, variant: &'c Variant) -> Summary<'c> {
        let pair = |(baseline, row): (&Row, &'c Row)| {
            Some(Pair { row, before: *baseline.outcome.as_ref().ok()?, after: *row.outcome.as_ref().ok()? })
        };
        let mut pairs: Vec<Pair> = self.variants[0].rows.iter().zip(&variant.rows).filter_map(pair).collect();
        pairs.sort_by_key(Pair::change);
        Summary {
            before: Figures::total(pairs.iter().map(|pair| pair.before)),
            after: Figures::total(pairs.iter().map(|pair| pair.after)),
            wins: pairs.iter().copied().filter(|pair| pair.change() < (0, 0)).take(LARGEST).collect(),
            losses: pairs.iter().rev().copied().filter(|pair| pair.change() > (0, 0)).take(LARGEST).collect(),
        }
    }

    fn table(&self) -> String {
        let width = self.variants.iter().map(|variant| variant.name.chars().count()).max().unwrap_or(0);
        let mut text = format!("  {:width$}", "");
        for heading in ["operations", "cost", "µs", "slots"] {
            text += &format!("{heading:>11}{:9}", "");
        }
        text = format!("{}\n", text.trim_end());
        let line = |name: &str, before: Figures, after: Figures| format!("  {name:width$}{}\n", cells(before, after));

        for (position, baseline) in self.variants[0].rows.iter().enumerate() {
            let Ok(before) = baseline.outcome else { continue };
            text += &format!("{}\n", baseline.label());
            for (number, variant) in self.variants.iter().enumerate() {
                match &variant.rows[position].outcome {
                    Ok(after)
                        if number > 0
                            && (after.operations, after.cost, after.slots)
                                == (before.operations, before.cost, before.slots) => {}
                    Ok(after) => text += &line(&variant.name, before, *after),
                    Err(why) => text += &format!("  {:width$}  failed: {why}\n", variant.name),
                }
            }
        }

        let summaries: Vec<_> = self.variants.iter().map(|variant| (variant, self.summary(variant))).collect();
        for (variant, summary) in &summaries {
            for (heading, pairs) in [("wins", &summary.wins), ("losses", &summary.losses)] {
                if !pairs.is_empty() {
                    text += &format!("\nlargest {heading} of {}, in operations\n", variant.name);
                    pairs.iter().for_each(|pair| text += &format!("{:+8}  {}\n", pair.change().0, pair.row.label()));
                }
            }
        }
        text += &format!("\ntotal of {} kernels\n", self.variants[0].rows.len());
        for (variant, summary) in &summaries {
            text += &line(&variant.name, summary.before, summary.after);
            let failures = variant.rows.iter().filter(|row| row.outcome.is_err()).count();
            if failures > 0 {
                text += &format!("  {:width$}  leaving out {failures} that failed\n", "");
            }
        }
        text
    }

    /// A record for each kernel of each variant, and one with no file or kernel for the variant's total.
    fn csv(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(["variant", "file", "kernel", "operations", "cost", "microseconds", "slots", "error"])?;
        for variant in &self.variants {
            let total = Row { file: String::new(), kernel: String::new(), outcome: Ok(self.summary(variant).after) };
            for row in variant.rows.iter().chain([&total]) {
                let numbers = row.outcome.as_ref().map_or([None; 4], |figures| figures.columns());
                let mut record = Vec::from([&variant.name, &row.file, &row.kernel].map(|text| inert(text)));
                record.extend(numbers.map(|number| number.map(|number| number.to_string()).unwrap_or_default()));
                record.push(row.outcome.as_ref().err().map(|why| inert(why)).unwrap_or_default());
                writer.write_record(record)?;
            }
        }
        Ok(writer.into_inner()?)
    }

    fn json(&self) -> Value {
        let describe_row = |row: &Row| {
            let mut entry = row.outcome.as_ref().map_or_else(|why| json!({"error": why}), |figures| json!(figures));
            (entry["file"], entry["kernel"]) = (json!(row.file), json!(row.kernel));
            entry
        };
        let describe_pair = |pair: &Pair| json!({"file": pair.row.file, "kernel": pair.row.kernel, "baseline": pair.before, "variant": pair.after});
        let describe = |variant: &Variant| {
            let summary = self.summary(variant);
            json!({
                "name": variant.name,
                "flags": variant.flags,
                "total": summary.after,
                "baseline_total": summary.before,
                "wins": summary.wins.iter().map(describe_pair).collect::<Value>(),
                "losses": summary.losses.iter().map(describe_pair).collect::<Value>(),
                "kernels": variant.rows.iter().map(describe_row).collect::<Value>(),
            })
        };
        json!({"version": FORMAT_VERSION, "variants": self.variants.iter().map(describe).collect::<Value>()})
    }
}

impl Row {
    fn label(&self) -> String {
        format!("{}: {}", self.file, self.kernel.escape_debug())
    }
}

/// Each figure, with its change where it has one.
fn cells(before: Figures, after: Figures) -> String {
    let mut text = String::new();
    for (before, after) in before.columns().into_iter().zip(after.columns()) {
        let change = match (before, after) {
            (Some(before), Some(after)) if before != after && before > 0 => {
                format!("{:+.1}%", (after as f64 / before as f64 - 1.0) * 100.0)
            }
            _ => String::new(),
        };
        text += &format!("{:>11} {change:8}", after.map_or("-".into(), |after| after.to_string()));
    }
    text.trim_end().into()
}

/// Text that a spreadsheet will not take for a formula.
fn inert(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
}
