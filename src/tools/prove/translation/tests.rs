//! The normal form is trusted by every proof, so it is held to the interpreter.

use fastrand::Rng;
use sylvite_ir::{Const, Op, Scalar, eval};
use sylvite_passes::analysis::Facts;

use super::graph::{Graph, Id, Source};
use super::samples::Samples;
use crate::tools::fuzz::Dice;

/// A node, and what the interpreter makes of the operations that led to it at each sample.
type Tracked = (Id, Vec<Const>);

#[test]
fn a_node_is_only_ever_merged_with_its_equal() {
    use Op::*;
    use Scalar::*;
    const TYPES: [Scalar; 9] = [Bool, U8, I8, U16, I16, U32, I32, U64, I64];
    let mut merges = 0;
    for seed in 0..400 {
        let (mut graph, mut random, dice) = (Graph::default(), Rng::with_seed(seed), Dice::new(&[], seed));
        let mut samples = Samples::satisfying(&graph, &[], &[], &mut random);
        let types = [(); 3].map(|()| dice.pick(&TYPES));
        let mut pool: Vec<Tracked> = Vec::new();
        for (name, ty) in ["a", "b", "c"].into_iter().zip(types) {
            let facts = if random.bool() { Facts::unknown(ty) } else { Facts::unknown(ty).between(-3, 20) };
            let source = graph.source(Source::Scalar(name.into()), facts);
            let input = graph.unknown(source, None);
            pool.push((input, samples.of(&graph, input).to_vec()));
        }
        for _ in 0..150 {
            let first = pool[pool.len() - 1 - random.usize(..pool.len().min(12))].clone();
            let from = graph.ty(first.0);
            let mut of_type = |ty: Scalar| {
                let alike: Vec<&Tracked> = pool.iter().filter(|(id, _)| graph.ty(*id) == ty).collect();
                let constant = dice.constant(ty);
                let fallback = (graph.constant(constant), vec![constant; first.1.len()]);
                random.choice(alike).filter(|_| random.bool()).cloned().unwrap_or(fallback)
            };
            let (second, condition) = (of_type(from), of_type(Bool));
            let (op, ty, operands) = match dice.below(8) {
                0 => (Cast, dice.pick(&types), vec![first]),
                1 => (Select, from, vec![condition, first, second]),
                2 => (dice.pick(&[Eq, Ne, Lt, Le]), Bool, vec![first, second]),
                3 if dice.one_in(2) => (Not, from, vec![first]),
                3 if from.is_signed() => (Abs, from.unsigned(), vec![first]),
                3 if from.is_int() => (SaturatingCast, dice.pick(&TYPES[1..]), vec![first]),
                _ if from == Bool => (dice.pick(&[And, Or, Xor]), from, vec![first, second]),
                4 if from.is_unsigned() => (dice.pick(&[Quot, Rem]), from, vec![first, second]),
                _ => (
                    dice.pick(&[Add, Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Shl, Shr]),
                    from,
                    vec![first, second],
                ),
            };
            let at = |point: usize| {
                eval::apply(op, ty, &operands.iter().map(|operand| operand.1[point]).collect::<Vec<_>>())
            };
            let expected: Vec<Const> = (0..operands[0].1.len()).map(at).collect();
            let id = graph.op(op, ty, &operands.iter().map(|operand| operand.0).collect::<Vec<_>>());
            assert_eq!(samples.of(&graph, id), expected, "seed {seed}: {op} to {ty}");
            let (lowest, highest) = graph.range(id);
            assert!(expected.iter().all(|value| (lowest..=highest).contains(&value.as_int())), "seed {seed}: {op}");
            if graph.as_constant(id).is_none() {
                merges += usize::from(pool.iter().any(|(other, _)| *other == id));
                pool.push((id, expected));
            }
        }
    }
    assert!(merges > 1000, "{merges}");
}
