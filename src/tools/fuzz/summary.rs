//! The report at the end of a campaign.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use super::ledger::{Activity, Ledger};

/// How the simplifier's counter for a rule starts.
const RULE: &str = "rule ";
const WIDTH: usize = 110;

/// Several ledgers as one report.
pub struct Summary<'s> {
    pub ledgers: Vec<&'s Ledger>,
    /// The command that replays a file of the ledger at some position.
    pub command: &'s dyn Fn(usize, &str) -> String,
    /// Every pass and every rule, so that those that never fired show too.
    pub passes: Vec<&'s str>,
    pub rules: Vec<&'s str>,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.activity(f)?;
        let findings = self.findings(f)?;
        let done: u128 = self.ledgers.iter().map(|ledger| u128::from(ledger.done)).sum();
        let skipped: u128 = self.ledgers.iter().map(|ledger| u128::from(ledger.skipped)).sum();
        let seconds: f64 = self.ledgers.iter().map(|ledger| ledger.seconds).sum();
        let oracles: BTreeSet<&str> = self.ledgers.iter().map(|ledger| ledger.oracle.name()).collect();
        let oracles = Vec::from_iter(oracles).join(", ");
        let rate = done as f64 / seconds.max(1e-3);
        write!(f, "\ncases: {done} ({oracles}) in {seconds:.1} s, {rate:.0} a second")?;
        if skipped > 0 {
            write!(f, "; not run to the end: {skipped}")?;
        }
        writeln!(f, "; findings: {findings}")
    }
}

impl Summary<'_> {
    fn activity(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut passes: BTreeMap<&str, Activity> =
            self.passes.iter().map(|&name| (name, Activity::default())).collect();
        for (name, activity) in self.ledgers.iter().flat_map(|ledger| &ledger.passes) {
            passes.entry(name).or_default().add(activity.kernels, activity.counters.clone());
        }
        let mut fired = BTreeMap::new();
        writeln!(f, "{:>10}  changed by", "kernels")?;
        for (name, Activity { kernels, counters }) in &passes {
            writeln!(f, "{kernels:>10}  {name}")?;
            for (what, times) in counters {
                match what.strip_prefix(RULE) {
                    Some(rule) => _ = fired.insert(rule, times),
                    None => writeln!(f, "{:12}{times:>10}  {what}", "")?,
                }
            }
        }
        let counts = fired.iter().map(|(rule, times)| format!("{rule} {times}")).collect();
        paragraph(f, "rules that fired, and how often", counts)?;
        let idle = self.rules.iter().filter(|rule| !fired.contains_key(*rule));
        paragraph(f, "rules that never fired", idle.map(|rule| rule.to_string()).collect())
    }

    /// Returns how many causes there are.
    fn findings(&self, f: &mut fmt::Formatter) -> Result<usize, fmt::Error> {
        let mut findings: BTreeMap<&str, (u64, String)> = BTreeMap::new();
        for (position, ledger) in self.ledgers.iter().enumerate() {
            for (cause, group) in &ledger.findings {
                let (cases, text) = findings.entry(cause).or_default();
                *cases = cases.saturating_add(group.cases);
                for (file, detail) in &group.examples {
                    let detail = detail.trim_end().replace('\n', "\n  ");
                    let command = (self.command)(position, file);
                    writeln!(text, "  {detail}\n  $ {command}")?;
                }
            }
        }
        for (cause, (cases, examples)) in &findings {
            write!(f, "\n{cause} ({cases} of the cases)\n{examples}")?;
        }
        Ok(findings.len())
    }
}

fn paragraph(f: &mut fmt::Formatter, title: &str, items: Vec<String>) -> fmt::Result {
    write!(f, "\n{title} ({})", items.len())?;
    let mut column = WIDTH;
    for item in items {
        if column + item.len() >= WIDTH {
            column = 0;
            f.write_str("\n")?;
        }
        column += item.len() + 3;
        write!(f, "  {item};")?;
    }
    writeln!(f)
}
