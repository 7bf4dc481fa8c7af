//! The flags of the simplifier: its rules, budgets and costs.

use std::path::{Path, PathBuf};

use clap::value_parser;
use sylvite_passes::rules::{Rule, RuleSet};
use sylvite_passes::{Budget, Costs, Options};

use super::failure::{Failure, Source};
use super::files;

#[derive(clap::Args)]
#[command(next_help_heading = "Simplifier")]
pub struct RuleFiles {
    /// Add this file's rules, each replacing any of its name; `sylvite prove FILE` checks them
    #[arg(long = "rules", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Leave out the built-in rules
    #[arg(long)]
    no_built_in_rules: bool,
}

impl RuleFiles {
    /// The flags as they were given.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|path| format!("--rules={}", path.display()));
        files.chain(self.no_built_in_rules.then(|| "--no-built-in-rules".into()))
    }

    pub fn read(&self) -> Result<RuleSet, Failure> {
        let base = if self.no_built_in_rules { RuleSet::new([]) } else { RuleSet::default() };
        self.files.iter().try_fold(base, |rules, path| Ok(rules.with(read_rules(path)?.1)))
    }
}

pub fn read_rules(path: &Path) -> Result<(Source, Vec<Rule>), Failure> {
    let source = files::read_source(path)?;
    let rules = Rule::parse_all(&source.text).map_err(|error| source.error(error))?;
    Ok((source, rules))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Simplifier")]
pub struct Simplifier {
    #[command(flatten)]
    rules: RuleFiles,
    /// Passes over the e-graph
    #[arg(long, value_name = "N", default_value_t = Budget::default().rounds, value_parser = value_parser!(u32).range(1..=100))]
    budget_rounds: u32,
    /// Rewrites that may follow from one another within a round
    #[arg(long, value_name = "N", default_value_t = Budget::default().depth, value_parser = value_parser!(u32).range(1..=16))]
    budget_depth: u32,
    /// Nodes of the e-graph for each value of the kernel
    #[arg(long, value_name = "N", default_value_t = Budget::default().growth, value_parser = value_parser!(u32).range(1..=1000))]
    budget_growth: u32,
    /// Rewrites of one node in one round
    #[arg(long, value_name = "N", default_value_t = Budget::default().matches, value_parser = value_parser!(u32).range(1..=1000))]
    budget_matches: u32,
    /// The cost of an addition, and of whatever has no weight of its own
    #[arg(long, value_name = "N", default_value_t = Costs::default().basic)]
    cost_basic: u32,
    /// The cost of a multiplication
    #[arg(long, value_name = "N", default_value_t = Costs::default().multiply)]
    cost_multiply: u32,
    /// The cost of a division or remainder
    #[arg(long, value_name = "N", default_value_t = Costs::default().divide)]
    cost_divide: u32,
    /// The cost of a conversion that needs no instruction
    #[arg(long, value_name = "N", default_value_t = Costs::default().cast)]
    cost_cast: u32,
    /// The factor for each loop around an operation
    #[arg(long, value_name = "N", default_value_t = Costs::default().loops)]
    cost_loops: u32,
}

impl Simplifier {
    pub fn configure(&self, options: &mut Options) -> Result<(), Failure> {
        let Options { rules, budget, costs, .. } = options;
        *rules = self.rules.read()?;
        (budget.rounds, budget.depth) = (self.budget_rounds, self.budget_depth);
        (budget.growth, budget.matches) = (self.budget_growth, self.budget_matches);
        (costs.basic, costs.multiply, costs.divide) = (self.cost_basic, self.cost_multiply, self.cost_divide);
        (costs.cast, costs.loops) = (self.cost_cast, self.cost_loops);
        Ok(())
    }
}
