//! What one shard of a campaign has done and found. It is saved as JSON, and the ledgers of many shards add up.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sylvite_ir::{Error, Result};

use super::oracle::Oracle;
use super::tester::{Finding, Outcome, Verdict};

/// The version that ledgers are written in. Every earlier one can be read.
const VERSION: u32 = 1;

/// One of several equal parts of a campaign, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// The number in the whole campaign of this shard's case at `position`.
    pub fn case_number(self, position: u64) -> u64 {
        position.saturating_mul(self.count).saturating_add(self.index - 1)
    }

    /// How many of a campaign's first `cases` are this shard's.
    pub fn share_of(self, cases: u64) -> u64 {
        cases.saturating_sub(self.index - 1).div_ceil(self.count)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        const EXPECTED: &str = "expected I/N with I from 1 to N, such as 2/8";
        let (index, count) = text.split_once('/').ok_or(EXPECTED)?;
        match (index.parse(), count.parse()) {
            (Ok(index), Ok(count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
            _ => Err(EXPECTED),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Shard, Self::Error> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> String {
        format!("{}/{}", shard.index, shard.count)
    }
}

/// The cases that failed with one cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    pub cases: u64,
    /// What happened in each reduced case, by the name of its file.
    pub examples: BTreeMap<String, String>,
}

/// How often one pass changed a kernel, and the sums of its counters.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub kernels: u64,
    pub counters: BTreeMap<String, u64>,
}

impl Activity {
    pub fn add(&mut self, kernels: u64, counters: BTreeMap<String, u64>) {
        self.kernels = self.kernels.saturating_add(kernels);
        for (what, times) in counters {
            let total = self.counters.entry(what).or_default();
            *total = total.saturating_add(times);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    version: u32,
    pub oracle: Oracle,
    pub seed: u64,
    pub shard: Shard,
    /// How many of the shard's cases have been judged. They are always its first ones.
    pub done: u64,
    /// How many of them the device could not run.
    pub skipped: u64,
    pub seconds: f64,
    pub passes: BTreeMap<String, Activity>,
    pub findings: BTreeMap<String, Group>,
}

impl Ledger {
    pub fn new(oracle: Oracle, seed: u64, shard: Shard) -> Ledger {
        let (passes, findings) = Default::default();
        Ledger { version: VERSION, oracle, seed, shard, done: 0, skipped: 0, seconds: 0.0, passes, findings }
    }

    pub fn parse(json: &str) -> Result<Ledger> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let unreadable = |error| Error::new(format!("this is not a campaign's ledger: {error}"));
        match serde_json::from_str(json).map_err(unreadable)? {
            Header { version: ..=VERSION } => serde_json::from_str(json).map_err(unreadable),
            Header { version } => {
                Err(Error::new(format!("this ledger is of version {version}")).with_help("upgrade Sylvite"))
            }
        }
    }

    /// No two shards share a name, so their folders can be copied into one.
    pub fn file_name(&self) -> String {
        format!("{}-{}-shard-{}-of-{}.json", self.oracle.name(), self.seed, self.shard.index, self.shard.count)
    }

    /// Counts the next case, and returns what it found.
    pub fn record(&mut self, outcome: Outcome) -> Option<Finding> {
        self.done += 1;
        for (pass, counters) in outcome.fired {
            self.passes.entry(pass.into()).or_default().add(1, counters);
        }
        let finding = match outcome.verdict {
            Verdict::Passed => return None,
            Verdict::Skipped(_) => {
                self.skipped += 1;
                return None;
            }
            Verdict::Unusable(error) => {
                Finding { cause: "the generator makes an unusable case".into(), detail: error.message }
            }
            Verdict::Failed(finding) => finding,
        };
        self.findings.entry(finding.cause.clone()).or_default().cases += 1;
        Some(finding)
    }
}
