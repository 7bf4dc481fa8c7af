//! The tests that need the generator's own tables, or a device.

mod coverage;
mod devices;
mod operations;

use rayon::prelude::*;

use super::{Case, Tester, Verdict};

/// Judges the cases on every core, and shows the first that fails, reduced. Returns how many were run to the end.
fn assert_all_pass(tester: &Tester, cases: &[Case]) -> usize {
    let verdicts: Vec<Verdict> = cases.par_iter().map(|case| tester.test(case).verdict).collect();
    for (case, verdict) in cases.iter().zip(&verdicts) {
        match verdict {
            Verdict::Failed(finding) => {
                panic!("{}: {}\n{}", finding.cause, finding.detail, tester.reduce(case.clone(), finding))
            }
            Verdict::Unusable(error) => panic!("{error}\n{case}"),
            Verdict::Passed | Verdict::Skipped(_) => {}
        }
    }
    verdicts.iter().filter(|verdict| **verdict == Verdict::Passed).count()
}
