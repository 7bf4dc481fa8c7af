//! The simplifier beside Halide's.
//!
//! The fixture has what Halide 21's simplifier was asked, and made smaller, while it lowered the yardstick's pipelines.
//! Each line is an expression and Halide's answer, with the variables renamed `v0`, `v1` and so on.

use sylvite_ir::{Const, Kernel, Node, Scalar, ValueMap, eval, parse};
use sylvite_passes::{Context, Options, Registry};

const EXPRESSIONS: &str = include_str!("fixtures/halide-21-simplified.tsv");

/// Variables lie within this of zero, so that nothing wraps and Halide's answers hold.
const LIMIT: i128 = 512;

/// A kernel that stores an expression, in a loop for each of its variables.
fn storing(expression: &str) -> Kernel {
    let variables = (0..16).filter(|number| expression.contains(&format!("v{number}")));
    let loops: Vec<String> = variables.map(|number| format!("for v{number} in range(-{LIMIT}, {LIMIT}) {{")).collect();
    let (open, close) = (loops.join(" "), "}".repeat(loops.len()));
    let at_type = |ty| parse(&format!("syl 1 kernel k(out: buffer<{ty}>) {{ {open} out[0] = {expression} {close} }}"));
    let mut kernels = ["i32", "bool"].into_iter().filter_map(|ty| at_type(ty).ok()?.pop());
    kernels.find(|kernel| kernel.verify().is_ok()).unwrap_or_else(|| panic!("cannot read {expression}"))
}

fn operations(kernel: &Kernel) -> usize {
    kernel.values().filter(|&value| kernel.op(value).is_some()).count()
}

/// What a kernel stores when its variables have values, within `reach` of zero, that depend only on their names.
fn stored(kernel: &Kernel, reach: i128) -> Const {
    let values = kernel.derive(|value, known: &ValueMap<Const>| match &kernel[value] {
        Node::Const(constant) => *constant,
        Node::Op(op, operands) => {
            eval::apply(*op, kernel.ty(value).scalar, &operands.iter().map(|&each| known[each]).collect::<Vec<_>>())
        }
        _ => {
            let number: i128 = kernel.name_of(value).unwrap()[1..].parse().unwrap();
            Const::int(Scalar::I32, (number + 3).pow(3) * 7919 % (2 * reach + 1) - reach)
        }
    });
    values[kernel.stmts().find_map(|(_, stmt)| stmt.accessed()).unwrap()]
}

#[test]
fn nearly_every_answer_is_as_small_as_halides() {
    let mut options = Options::default();
    options.costs.loops = 1;
    let pipeline = Registry::default().pipeline(["simplify"]).unwrap();
    let (mut count, mut as_small, mut ours, mut theirs) = (0, 0, 0, 0);
    for (question, answer) in EXPRESSIONS.lines().map(|line| line.split_once('\t').unwrap()) {
        let asked = storing(question);
        let simplified = pipeline.run(asked.clone(), &mut Context::new(&options), |_| Ok(())).unwrap();
        for reach in [2, 3, 9, 20, 100, LIMIT - 1] {
            assert_eq!(stored(&simplified, reach), stored(&asked, reach), "{question}");
        }
        let sizes = [operations(&simplified), operations(&storing(answer))];
        count += 1;
        as_small += usize::from(sizes[0] <= sizes[1]);
        ours += sizes[0];
        theirs += sizes[1];
    }
    println!("as small as Halide's in {as_small} of {count}; {ours} operations against its {theirs}");
    assert!(as_small * 100 >= count * 98 && ours * 100 <= theirs * 70);
}
