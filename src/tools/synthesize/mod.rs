//! Finding rules that pay on a corpus.
//!
//! 1. [`harvest`] cuts small expressions out of what the simplifier leaves, each with the facts about its leaves.
//! 2. [`search`] enumerates cheaper terms, and keeps one that agrees with the expression at sampled points.
//! 3. [`guards`] frees the constants and the leaves, and chooses conditions that exclude every counterexample found.
//! 4. The [`corpus`] is compiled with the rule. One that saves nothing is dropped, as all are that other rules derive.
//! 5. [`candidate`] has the solver prove the rule, at as many types as it can.
//!
//! A new rule exposes new expressions, so this repeats until a harvest has nothing new.

mod candidate;
mod corpus;
pub mod derive;
mod guards;
mod harvest;
mod search;
mod term;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sylvite_ir::{Kernel, Result};
use sylvite_passes::rules::{FORMAT_VERSION, MAX_RULES, Rule};

use super::prove::Solver;
use crate::Compiler;
use candidate::Candidate;
use corpus::{Corpus, Saving};
use harvest::Site;

/// Sites that are searched at once, between two looks at the clock.
const BATCH: usize = 16;

/// How far a search has got.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub harvested: usize,
    pub searched: usize,
    pub candidates: usize,
    pub rules: usize,
}

/// What a search has found. It displays as a rule file.
pub struct Findings {
    /// The greatest saving first. Each is what the corpus loses without that rule alone.
    pub rules: Vec<(Rule, Saving)>,
    pub saving: Saving,
    pub tally: Tally,
    /// Whether it ran out of expressions, as opposed to being stopped.
    pub is_complete: bool,
}

struct Synthesis<'s, 'k> {
    corpus: Corpus<'k>,
    solver: &'s mut Solver<'s>,
    seed: u64,
    rules: Vec<Rule>,
    /// Candidates that the solver did not prove.
    unproved: FxHashSet<String>,
    tally: Tally,
}

/// Searches until nothing is left or `should_stop`, which is asked often, says so. Fails if the solver does.
pub fn synthesize<'s>(
    kernels: &[Kernel],
    compiler: &Compiler,
    solver: &'s mut Solver<'s>,
    seed: u64,
    should_stop: &mut dyn FnMut(Tally) -> bool,
) -> Result<Findings> {
    let corpus = Corpus::compile(kernels, compiler);
    let mut synthesis =
        Synthesis { corpus, solver, seed, rules: Vec::new(), unproved: FxHashSet::default(), tally: Tally::default() };
    let is_complete = match synthesis.run(should_stop) {
        // An interrupt from the terminal ends the solver too.
        Err(_) if should_stop(synthesis.tally) => false,
        outcome => outcome?,
    };
    let Synthesis { corpus, rules, tally, .. } = synthesis;
    let (rules, saving) = corpus.rank(rules);
    Ok(Findings { tally: Tally { rules: rules.len(), ..tally }, rules, saving, is_complete })
}

impl Synthesis<'_, '_> {
    /// Says whether it ran to the end.
    fn run(&mut self, should_stop: &mut dyn FnMut(Tally) -> bool) -> Result<bool> {
        let mut seen = FxHashSet::default();
        loop {
            let mut sites = harvest::sites(self.corpus.survivors());
            sites.retain(|site| seen.insert(site.key()));
            if sites.is_empty() {
                return Ok(true);
            }
            self.tally.harvested += sites.len();
            for batch in sites.chunks(BATCH) {
                let (seed, costs) = (self.seed, self.corpus.costs());
                let found: Vec<_> = batch.par_iter().map(|site| Candidate::for_site(site, &costs, seed)).collect();
                for (site, candidates) in batch.iter().zip(found) {
                    if should_stop(self.tally) || self.rules.len() == MAX_RULES {
                        return Ok(false);
                    }
                    self.tally.searched += 1;
                    self.tally.candidates += usize::from(!candidates.is_empty());
                    self.try_candidates(site, &candidates, should_stop)?;
                }
            }
        }
    }

    /// Adopts the first that pays and is proved.
    fn try_candidates(
        &mut self,
        site: &Site,
        candidates: &[Candidate],
        should_stop: &mut dyn FnMut(Tally) -> bool,
    ) -> Result<()> {
        for candidate in candidates {
            let Some(rule) = candidate.as_found() else { continue };
            let is_known = |name: &str| self.unproved.contains(name) || self.corpus.has_rule(name);
            if is_known(rule.name()) || !self.corpus.saving_of(&rule, &site.kernels).is_gain() {
                continue;
            }
            let tally = self.tally;
            let Some(proved) = candidate.prove(self.solver, &mut || should_stop(tally))? else {
                self.unproved.insert(rule.name().into());
                continue;
            };
            if self.corpus.adopt(&proved) {
                self.rules.push(proved);
                self.tally.rules += 1;
                break;
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Findings {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "rules {FORMAT_VERSION}\n\n// Found and proved by `sylvite synthesize`.")?;
        writeln!(f, "// On its corpus, these rules together save {}.", self.saving)?;
        for (rule, saving) in &self.rules {
            writeln!(f, "\n// Saves {saving}.\n{rule}")?;
        }
        Ok(())
    }
}
