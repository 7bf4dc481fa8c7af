//! A pass from outside is held to the same proofs, and can fail them.

use std::time::Duration;

use sylvite_ir::{Kernel, Op, Result};
use sylvite_passes::{Context, pass};

use super::{Solver, SolverSettings, Verdict, obligations};

pass! {
    /// Right but for one dividend, which only a solver would think of.
    struct Halving = "halving", halve
}

fn halve(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite_ops(|site| match (site.op, site.operands) {
        (Op::Div, &[a, b]) if b.as_int() == Some(8) && a.scalar().bits() == 32 => Some(a.eq(98_765).select(a, a >> 3)),
        (Op::Div, &[a, b]) if b.as_int() == Some(8) => Some(a >> 3),
        _ => None,
    })
}

#[test]
#[ignore = "needs Z3"]
fn a_wrong_pass_gets_a_counterexample() {
    let command = vec!["z3".into(), "-in".into()];
    let settings = SolverSettings { command, effort: 1_000_000, timeout: Duration::from_secs(600) };
    let mut solver = Solver::new(&settings);
    let obligations = obligations::passes::of(&[&Halving]);
    assert_eq!(obligations.len(), 8);
    for obligation in obligations {
        let wrong = Verdict::False("with a = 98765: out[0] before is 12345, but out[0] after is 98765".into());
        let expected = if obligation.case.contains("32") { wrong } else { Verdict::Proved };
        assert_eq!(obligation.check(&mut solver).unwrap(), expected, "{}", obligation.case);
    }
}
