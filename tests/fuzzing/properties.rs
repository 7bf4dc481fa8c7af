//! Seeded properties, with shrinking, for every registered pass.

use std::fmt;

use quickcheck::{Arbitrary, Gen, QuickCheck, TestResult, Testable};
use rayon::prelude::*;
use sylvite::fuzz::{Case, Profile, Tester, Verdict};
use sylvite::ir::{Result, parse, print};
use sylvite::passes::{Context, Features, Level, Options, Pass, Registry};
use sylvite::validate::Validator;

/// How many kernels each pass must change, and how many may be drawn to find them.
const CHANGED: u64 = 10;
const DRAWN: u64 = 20_000;

#[derive(Clone)]
struct Random(Case);

impl Arbitrary for Random {
    fn arbitrary(source: &mut Gen) -> Random {
        // Quickcheck's own integers are often 0, 1 or the greatest.
        let seed = (0..8).fold(0, |seed, _| seed << 8 | u64::from(u8::arbitrary(source)));
        Random(Case::generate(seed, Profile::Full, &Registry::default()))
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Random>> {
        Box::new(self.0.shrinks().map(Random))
    }
}

impl fmt::Debug for Random {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

fn holds(tests: u64, property: impl Testable) {
    let mut check =
        QuickCheck::new().rng(Gen::from_size_and_seed(100, 1)).tests(tests).min_tests_passed(tests).max_tests(DRAWN);
    check.quickcheck(property);
}

/// A position in the registry. Properties are plain functions, so this is how one learns which pass it is about.
#[derive(Clone, Debug)]
struct Chosen(usize);

impl Arbitrary for Chosen {
    fn arbitrary(source: &mut Gen) -> Chosen {
        Chosen(source.size() - 1)
    }
}

/// Runs a pass in its standard place, or as early as its contract allows. `None` if it changes nothing.
fn check_pass(pass: &'static dyn Pass, case: &Case, early: bool) -> Result<Option<()>> {
    let (registry, options) = (Registry::default(), case.setup.options(&Options::default()));
    let (mut kernel, context) = (case.kernel.clone(), &mut Context::new(&options));
    for earlier in registry.standard(if early { Level::O0 } else { Level::O2 }).passes() {
        let is_ready = early && (pass.contract().after & (Features::of(&kernel) - options.native())).is_empty();
        if is_ready || earlier.name() == pass.name() {
            break;
        }
        let Ok(next) = registry.pipeline([earlier.name()])?.run(kernel, context, |_| Ok(())) else { return Ok(None) };
        kernel = next;
    }
    let mut changed = None;
    registry.pipeline([pass.name()])?.run(kernel, context, |step| {
        let validator = step.changed().then(|| Validator::on(step.before, case.inputs.clone()).ok()).flatten();
        changed = validator.map(|validator| validator.check(step)).transpose()?;
        Ok(())
    })?;
    Ok(changed)
}

#[test]
fn every_pass_changes_kernels_and_keeps_their_behaviour() {
    fn property(Chosen(position): Chosen, Random(case): Random, early: bool) -> TestResult {
        match check_pass(Registry::default().passes()[position], &case, early) {
            Ok(changed) => changed.map_or_else(TestResult::discard, |()| TestResult::passed()),
            Err(error) => TestResult::error(error.to_string()),
        }
    }
    let passes: Vec<&str> = Registry::default().passes().iter().map(|pass| pass.name()).collect();
    passes.par_iter().enumerate().for_each(|(position, name)| {
        let mut check = QuickCheck::new().rng(Gen::from_size_and_seed(position + 1, position as u64));
        check = check.tests(CHANGED).max_tests(DRAWN);
        match check.quicktest(property as fn(_, _, _) -> _) {
            Ok(changed) => assert_eq!(changed, CHANGED, "the generator gives `{name}` too little to do"),
            Err(failure) => panic!("`{name}`: {failure:?}"),
        }
    });
}

#[test]
fn whole_pipelines_keep_behaviour() {
    fn property(Random(case): Random) -> TestResult {
        match Tester::new(&Registry::default()).test(&case).verdict {
            Verdict::Failed(finding) => TestResult::error(format!("{}: {}", finding.cause, finding.detail)),
            Verdict::Passed => TestResult::passed(),
            _ => TestResult::discard(),
        }
    }
    holds(150, property as fn(_) -> _);
}

#[test]
fn every_dump_reads_back_unchanged() {
    fn property(Random(case): Random) -> Result<bool> {
        let (options, mut same) = (case.setup.options(&Options::default()), true);
        case.setup.pipeline(&Registry::default())?.run(case.kernel, &mut Context::new(&options), |step| {
            same &= !step.changed() || parse(&print([step.after]))?[0] == *step.after;
            Ok(())
        })?;
        Ok(same)
    }
    holds(40, property as fn(_) -> _);
}
