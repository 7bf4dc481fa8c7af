//! Showing how far a campaign has got.

use std::io::{IsTerminal, Write};
use std::time::Instant;

use crate::tools::fuzz::ledger::Ledger;

const SECONDS_BETWEEN_LOG_LINES: u64 = 30;

/// One line on a terminal that changes every second, or a line in a log every half minute.
pub struct Progress {
    pub started: Instant,
    seconds_before: f64,
    /// When the last line was due, in whole seconds since the start.
    last_second: u64,
    goal: Option<u64>,
}

impl Progress {
    pub fn new(ledger: &Ledger, goal: Option<u64>) -> Progress {
        if ledger.done > 0 {
            Progress::say(&format!("resuming after {} cases", ledger.done));
        }
        Progress { started: Instant::now(), seconds_before: ledger.seconds, last_second: 0, goal }
    }

    /// Brings the ledger's clock up to date. True once a second.
    pub fn tick(&mut self, ledger: &mut Ledger) -> bool {
        let elapsed = self.started.elapsed();
        ledger.seconds = self.seconds_before + elapsed.as_secs_f64();
        let second = elapsed.as_secs();
        let previous_second = std::mem::replace(&mut self.last_second, second);
        if second == previous_second {
            return false;
        }
        let of_goal = self.goal.map(|goal| format!(" of {goal}")).unwrap_or_default();
        let rate = ledger.done as f64 / ledger.seconds;
        let line = format!("{}{of_goal} cases, {rate:.0} a second, findings: {}", ledger.done, ledger.findings.len());
        if std::io::stderr().is_terminal() {
            Progress::overwrite(&line);
        } else if second / SECONDS_BETWEEN_LOG_LINES != previous_second / SECONDS_BETWEEN_LOG_LINES {
            Progress::say(&line);
        }
        true
    }

    pub fn finish(mut self, ledger: &mut Ledger) {
        self.tick(ledger);
        Progress::overwrite("");
    }

    pub fn say(line: &str) {
        Progress::overwrite("");
        _ = writeln!(std::io::stderr(), "{line}");
    }

    pub fn overwrite(line: &str) {
        if std::io::stderr().is_terminal() {
            _ = write!(std::io::stderr(), "\r{line:70}\r");
        }
    }
}
