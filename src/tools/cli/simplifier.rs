//! The flags of the simplifier: its rules, budgets and costs.

use std::path::{Path, PathBuf};

use clap::value_parser;
use sylvite_ir::Error;
use sylvite_passes::rules::{Rule, RuleSet};
use sylvite_passes::{Budget, Costs, Options};

use super::failure::Failure;
use super::input::read_source;

#[derive(clap::Args)]
#[command(next_help_heading = "Simplifier")]
pub struct RuleFiles {
    /// Add this file's rules, each replacing any of its name; `sylvite prove FILE` checks them
    #[arg(long = "rules", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Leave out the built-in rules
    #[arg(long)]
    no_built_in_rules: bool,
    /// Leave these rules out
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    disable_rule: Vec<String>,
}

impl RuleFiles {
    /// The flags as they were given.
    pub fn flags(&self) -> Vec<String> {
        let mut flags: Vec<String> = self.files.iter().map(|path| format!("--rules={}", path.display())).collect();
        if self.no_built_in_rules {
            flags.push("--no-built-in-rules".into());
        }
        flags.extend(self.disable_rule.iter().map(|name| format!("--disable-rule={name}")));
        flags
    }

    pub fn read(&self) -> Result<RuleSet, Failure> {
        let mut rules = if self.no_built_in_rules { RuleSet::new([]) } else { RuleSet::default() };
        for path in &self.files {
            rules = rules.with(read_rules(path)?);
        }
        if self.disable_rule.is_empty() {
            return Ok(rules);
        }
        check_rule_names(&self.disable_rule, &rules)?;
        Ok(rules.without(&self.disable_rule))
    }
}

pub fn check_rule_names(names: &[String], rules: &RuleSet) -> Result<(), Failure> {
    let known: Vec<&str> = rules.iter().map(Rule::name).collect();
    let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let error = Error::new(format!("there is no rule called `{unknown}`"));
    Err(error.with_help("`sylvite rules` lists them").suggesting(unknown, known).into())
}

pub fn read_rules(path: &Path) -> Result<Vec<Rule>, Failure> {
    let source = read_source(path)?;
    Rule::parse_all(&source.text).map_err(|error| source.error(error))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Simplifier")]
pub struct Simplifier {
    #[command(flatten)]
    pub rules: RuleFiles,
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
        options.rules = self.rules.read()?;
        options.budget.rounds = self.budget_rounds;
        options.budget.depth = self.budget_depth;
        options.budget.growth = self.budget_growth;
        options.budget.matches = self.budget_matches;
        options.costs.basic = self.cost_basic;
        options.costs.multiply = self.cost_multiply;
        options.costs.divide = self.cost_divide;
        options.costs.cast = self.cost_cast;
        options.costs.loops = self.cost_loops;
        Ok(())
    }
}
