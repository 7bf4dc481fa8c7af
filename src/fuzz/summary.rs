//! The report at the end of a campaign.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use super::ledger::{Activity, Ledger};

/// Several ledgers as one report.
pub struct Summary<'s> {
    pub ledgers: Vec<&'s Ledger>,
    /// The command that replays a file of the ledger at some position.
    pub command: &'s dyn Fn(usize, &str) -> String,
    /// Every registered pass, so that those that never fired show too.
    pub passes: Vec<&'static str>,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut passes: BTreeMap<&str, Activity> =
            self.passes.iter().map(|&name| (name, Activity::default())).collect();
        let mut findings: BTreeMap<&str, (u64, String)> = BTreeMap::new();
        for (position, ledger) in self.ledgers.iter().enumerate() {
            for (name, Activity { kernels, counters }) in &ledger.passes {
                passes.entry(name).or_default().add(*kernels, counters.clone());
            }
            for (cause, group) in &ledger.findings {
                let (cases, text) = findings.entry(cause).or_default();
                *cases = cases.saturating_add(group.cases);
                for (file, detail) in &group.examples {
                    writeln!(
                        text,
                        "  {}\n  $ {}",
                        detail.trim_end().replace('\n', "\n  "),
                        (self.command)(position, file)
                    )?;
                }
            }
        }
        writeln!(f, "{:>10}  pass", "kernels")?;
        for (name, Activity { kernels, counters }) in &passes {
            writeln!(f, "{kernels:>10}  {name}")?;
            counters.iter().try_for_each(|(what, times)| writeln!(f, "{:12}{times:>10}  {what}", ""))?;
        }
        for (cause, (cases, examples)) in &findings {
            write!(f, "\n{cause} ({cases} of the cases)\n{examples}")?;
        }
        let sum = |count: fn(&Ledger) -> u64| self.ledgers.iter().map(|it| u128::from(count(it))).sum::<u128>();
        let seconds: f64 = self.ledgers.iter().map(|ledger| ledger.seconds).sum();
        let oracles: BTreeSet<&str> = self.ledgers.iter().map(|ledger| ledger.oracle.name()).collect();
        let (done, oracles) = (sum(|it| it.done), Vec::from_iter(oracles).join(", "));
        write!(f, "\ncases: {done} ({oracles}) in {seconds:.1} s, {:.0} a second", done as f64 / seconds.max(1e-3))?;
        match sum(|it| it.skipped) {
            0 => {}
            skipped => write!(f, "; not run on the device: {skipped}")?,
        }
        writeln!(f, "; findings: {}", findings.len())
    }
}
