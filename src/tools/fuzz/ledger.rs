//! What one shard of a campaign has done and found. It is saved as JSON, and the ledgers of many shards add up.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sylvite_ir::{Error, Result};

use super::oracle::Oracle;
use super::tester::{Finding, Outcome, Verdict};

/// The version that ledgers are written in. Every earlier one can be read.
const VERSION: u32 = 2;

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

    /// The number of the first case that is in both shards, if any is.
    pub fn first_case_in(self, other: Shard) -> Option<u128> {
        // The Chinese remainder theorem, by Euclid's algorithm: `factor * self.count` is `common` modulo `other.count`.
        let (mut common, mut next) = (i128::from(self.count), i128::from(other.count));
        let (mut factor, mut next_factor) = (1, 0);
        while next != 0 {
            (factor, next_factor) = (next_factor, factor - common / next * next_factor);
            (common, next) = (next, common % next);
        }
        let (gap, period) = (i128::from(other.index) - i128::from(self.index), i128::from(other.count) / common);
        let position = (gap / common).rem_euclid(period) as u128 * factor.rem_euclid(period) as u128 % period as u128;
        (gap % common == 0).then(|| position * u128::from(self.count) + u128::from(self.index - 1))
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

/// What decides a campaign's cases, besides its seed and its oracle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub shader_model: Option<u8>,
    pub passes: Option<Vec<String>>,
    pub disabled_passes: Vec<String>,
    pub tuning: BTreeMap<String, u32>,
    /// A hash of the rules, unless they are the built-in ones.
    pub rules: Option<String>,
    /// How the rules were named. Another name for the same ones will do.
    pub rule_flags: Vec<String>,
    /// A hash of the kernels that are mutated.
    pub corpus: Option<String>,
}

impl Settings {
    /// What `earlier` has that these do not, in words.
    pub fn difference(&self, earlier: &Settings) -> Option<String> {
        let flag = |name: &str, value: Option<String>| match value.filter(|value| !value.is_empty()) {
            Some(value) => format!("`--{name} {value}`"),
            None => format!("no `--{name}`"),
        };
        let tuning: Vec<String> = earlier.tuning.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Some(if self.rules != earlier.rules {
            match &earlier.rule_flags[..] {
                [] => "the built-in rules alone".into(),
                flags => format!("other rules: those that `{}` then gave", flags.join(" ")),
            }
        } else if self.shader_model != earlier.shader_model {
            let target = |model| if model == 51 { "d3d12compute".into() } else { format!("hlsl_sm{model}") };
            flag("target", earlier.shader_model.map(target))
        } else if self.passes != earlier.passes {
            flag("passes", earlier.passes.as_ref().map(|passes| passes.join(",")))
        } else if self.disabled_passes != earlier.disabled_passes {
            flag("disable-pass", Some(earlier.disabled_passes.join(",")))
        } else if self.tuning != earlier.tuning {
            flag("tune", Some(tuning.join(",")))
        } else if self.corpus != earlier.corpus {
            if earlier.corpus.is_some() { "another `--corpus`" } else { "no `--corpus`" }.into()
        } else {
            return None;
        })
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
    /// Version 1 did not record them.
    #[serde(default)]
    pub settings: Option<Settings>,
    /// How many of the shard's cases have been judged. They are always its first ones.
    pub done: u64,
    /// How many of them the device could not run, or the chosen passes could not lower.
    pub skipped: u64,
    pub seconds: f64,
    pub passes: BTreeMap<String, Activity>,
    pub findings: BTreeMap<String, Group>,
}

impl Ledger {
    pub fn new(oracle: Oracle, seed: u64, shard: Shard, settings: Settings) -> Ledger {
        let (passes, findings) = Default::default();
        Ledger {
            version: VERSION,
            oracle,
            seed,
            shard,
            settings: Some(settings),
            done: 0,
            skipped: 0,
            seconds: 0.0,
            passes,
            findings,
        }
    }

    /// A ledger of version 1 is taken to have had the settings that it is resumed with.
    pub fn resumed_with(self, settings: Option<Settings>) -> Ledger {
        Ledger { version: VERSION, settings, ..self }
    }

    /// Whether a number means the same case in both, as far as they say.
    pub fn is_of_one_campaign_with(&self, other: &Ledger) -> bool {
        let settings = self.settings.as_ref().zip(other.settings.as_ref());
        (self.oracle, self.seed) == (other.oracle, other.seed)
            && settings.is_none_or(|(a, b)| a.difference(b).is_none())
    }

    /// Whether some case has been judged in both.
    pub fn has_a_case_of(&self, other: &Ledger) -> bool {
        let has_reached = |ledger: &Ledger, number: u128| number < ledger.shard.case_number(ledger.done).into();
        let first = self.shard.first_case_in(other.shard).filter(|_| self.is_of_one_campaign_with(other));
        first.is_some_and(|number| has_reached(self, number) && has_reached(other, number))
    }

    /// Forgets the counts, and the causes and examples that `other` has too.
    pub fn keep_only_what_is_not_in(&mut self, other: &Ledger) {
        (self.done, self.skipped, self.seconds) = (0, 0, 0.0);
        self.passes.clear();
        for (cause, group) in &mut self.findings {
            if let Some(theirs) = other.findings.get(cause) {
                group.cases = 0;
                group.examples.retain(|file, _| !theirs.examples.contains_key(file));
            }
        }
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
