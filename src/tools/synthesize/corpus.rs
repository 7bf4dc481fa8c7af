//! What rules save on a corpus, measured by compiling it.

use rayon::prelude::*;
use sylvite_ir::Kernel;
use sylvite_passes::rules::Rule;
use sylvite_passes::{Context, Costs, Options, Pipeline};

use crate::Compiler;
use crate::tools::measure::operations;

/// In operations, and in cost as a number of additions.
#[derive(Clone, Copy, Default)]
pub struct Saving {
    pub operations: i64,
    pub cost: f64,
}

impl Saving {
    /// The two count alike. Cost weighs loops, and operations count conversions, which cost next to nothing.
    fn merit(self) -> f64 {
        self.operations as f64 + self.cost
    }

    pub fn is_gain(self) -> bool {
        self.merit() > 0.0 && self.cost >= 0.0
    }
}

impl std::fmt::Display for Saving {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "operations: {}, cost: {:.1}", self.operations, self.cost)
    }
}

/// What became of one kernel.
struct Outcome {
    operations: usize,
    cost: f64,
    /// The kernel after each run of the simplifier.
    survivors: Vec<Kernel>,
    fired: Vec<String>,
}

pub struct Corpus<'k> {
    kernels: &'k [Kernel],
    pipeline: Pipeline,
    /// With the rules adopted so far.
    options: Options,
    /// `None` for a kernel that the passes refuse.
    outcomes: Vec<Option<Outcome>>,
    saved: Saving,
}

impl<'k> Corpus<'k> {
    pub fn compile(kernels: &'k [Kernel], compiler: &Compiler) -> Corpus<'k> {
        let (pipeline, options) = (compiler.passes(), compiler.options.clone());
        let mut corpus = Corpus { kernels, pipeline, options, outcomes: Vec::new(), saved: Saving::default() };
        corpus.outcomes = kernels.par_iter().map(|kernel| corpus.outcome(kernel, &corpus.options)).collect();
        corpus
    }

    pub fn costs(&self) -> Costs {
        self.options.costs
    }

    pub fn has_rule(&self, name: &str) -> bool {
        self.options.rules.iter().any(|rule| rule.name() == name)
    }

    /// What the simplifier leaves, each with the number of its kernel.
    pub fn survivors(&self) -> impl Iterator<Item = (usize, &Kernel)> {
        let compiled =
            self.outcomes.iter().enumerate().filter_map(|(number, outcome)| Some((number, outcome.as_ref()?)));
        compiled.flat_map(|(number, outcome)| outcome.survivors.iter().map(move |kernel| (number, kernel)))
    }

    /// What one more rule would save on some of the kernels.
    pub fn saving_of(&self, rule: &Rule, kernels: &[usize]) -> Saving {
        self.recompile(&self.with_rule(rule), kernels).0
    }

    /// Adds a rule if it is a gain on the whole corpus, and says whether it was.
    pub fn adopt(&mut self, rule: &Rule) -> bool {
        let (options, all) = (self.with_rule(rule), Vec::from_iter(0..self.kernels.len()));
        let (saving, outcomes) = self.recompile(&options, &all);
        if saving.is_gain() {
            self.switch_to(options, saving, &all, outcomes);
        }
        saving.is_gain()
    }

    /// The adopted rules that the others have not made needless, the best first, and what all of them save.
    pub fn rank(mut self, adopted: Vec<Rule>) -> (Vec<(Rule, Saving)>, Saving) {
        let mut ranked = Vec::new();
        // The later rules are the larger ones, and the first to go.
        for rule in adopted.into_iter().rev() {
            let mut options = self.options.clone();
            options.rules = options.rules.without(&[rule.name()]);
            let counter = format!("rule {}", rule.name());
            let fires =
                |&number: &usize| self.outcomes[number].as_ref().is_some_and(|each| each.fired.contains(&counter));
            let affected: Vec<usize> = (0..self.kernels.len()).filter(fires).collect();
            let (change, outcomes) = self.recompile(&options, &affected);
            if change.merit() < 0.0 {
                ranked.push((rule, Saving { operations: -change.operations, cost: 0.0 - change.cost }));
            } else {
                self.switch_to(options, change, &affected, outcomes);
            }
        }
        ranked.sort_by(|a, b| b.1.merit().total_cmp(&a.1.merit()));
        (ranked, self.saved)
    }

    fn switch_to(&mut self, options: Options, saving: Saving, kernels: &[usize], outcomes: Vec<Option<Outcome>>) {
        self.options = options;
        self.saved =
            Saving { operations: self.saved.operations + saving.operations, cost: self.saved.cost + saving.cost };
        kernels.iter().zip(outcomes).for_each(|(&number, outcome)| self.outcomes[number] = outcome);
    }

    fn with_rule(&self, rule: &Rule) -> Options {
        let mut options = self.options.clone();
        options.rules = options.rules.with([rule.clone()]);
        options
    }

    fn recompile(&self, options: &Options, kernels: &[usize]) -> (Saving, Vec<Option<Outcome>>) {
        let outcomes: Vec<_> = kernels.par_iter().map(|&number| self.outcome(&self.kernels[number], options)).collect();
        let mut saving = Saving::default();
        for (&number, after) in kernels.iter().zip(&outcomes) {
            match (&self.outcomes[number], after) {
                (Some(before), Some(after)) => {
                    saving.operations += before.operations as i64 - after.operations as i64;
                    saving.cost += before.cost - after.cost;
                }
                (Some(_), None) => saving.cost = f64::NEG_INFINITY,
                (None, _) => {}
            }
        }
        (saving, outcomes)
    }

    fn outcome(&self, kernel: &Kernel, options: &Options) -> Option<Outcome> {
        let (mut survivors, mut fired) = (Vec::new(), Vec::new());
        let lowered = self.pipeline.run(kernel.clone(), &mut Context::new(options), |step| {
            if step.pass.name() == "simplify" {
                survivors.push(step.after.clone());
                fired.extend(step.counters.keys().cloned());
            }
            Ok(())
        });
        let lowered = lowered.ok()?;
        let cost = options.costs.of_kernel(&lowered) / f64::from(options.costs.basic.max(1));
        Some(Outcome { operations: operations(&lowered), cost, survivors, fired })
    }
}
