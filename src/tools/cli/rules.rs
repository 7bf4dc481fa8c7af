//! `sylvite rules`.

use sylvite_passes::Options;
use sylvite_passes::rules::{FORMAT_VERSION, Rule, RuleSet};

use super::failure::Failure;
use super::output;
use super::progress::Progress;
use super::simplifier::{RuleFiles, check_rule_names};
use crate::tools::synthesize::derive::is_derivable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  sylvite rules
  sylvite rules and-needless shr-undoes-shl > mine.rules
  sylvite rules --rules mine.rules --no-built-in-rules
  sylvite rules --rules mine.rules --minimise")]
pub struct Rules {
    /// The rules to show [default: all]
    names: Vec<String>,
    /// Name the rules that the others derive in sampled examples, and list the rest
    #[arg(long, alias = "minimize")]
    minimise: bool,
    #[command(flatten)]
    files: RuleFiles,
}

impl Rules {
    pub fn run(&self) -> Result<(), Failure> {
        let rules = self.files.read()?;
        check_rule_names(&self.names, &rules)?;
        let is_wanted = |rule: &&Rule| self.names.is_empty() || self.names.iter().any(|name| name == rule.name());
        let mut shown: Vec<&Rule> = rules.iter().filter(is_wanted).collect();
        let mut text = format!("rules {FORMAT_VERSION}\n");
        if self.minimise {
            let derivable = derivable(&shown, &rules);
            text += &format!("\n// {} of {} rules are derivable, and are left out.\n", derivable.len(), shown.len());
            derivable.iter().for_each(|name| text += &format!("// derivable: {name}\n"));
            shown.retain(|rule| !derivable.contains(&rule.name()));
        }
        shown.iter().for_each(|rule| text += &format!("\n{rule}\n"));
        output::print(text)
    }
}

/// Each is tried without those found before it, so that all can go together. Of two that are alike, the later goes.
fn derivable<'r>(suspects: &[&'r Rule], all: &RuleSet) -> Vec<&'r str> {
    let mut found = Vec::new();
    for rule in suspects.iter().rev() {
        Progress::overwrite(&format!("{:.60}", rule.name()));
        found.push(rule.name());
        let mut others = Options::default();
        others.rules = all.without(&found);
        if !is_derivable(rule, &others) {
            found.pop();
        }
    }
    Progress::overwrite("");
    found.reverse();
    found
}
