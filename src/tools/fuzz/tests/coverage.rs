//! The generator reaches the whole IR, and keeps its promises.

use std::collections::BTreeSet;

use sylvite_ir::{Extent, Node, Op, Scalar, Size, Space, Stmt, interp, parse};
use sylvite_passes::{Features, Registry};

use crate::tools::fuzz::generate::exact;
use crate::tools::fuzz::{Case, Profile};

fn cases(count: u64, profile: Profile) -> impl Iterator<Item = Case> {
    let registry = Registry::default();
    (0..count).map(move |seed| Case::generate(seed, profile, &registry))
}

/// A word for each thing that a case has.
fn traits(case: &Case) -> Vec<String> {
    let Case { kernel, inputs, setup } = case;
    let mut found = vec![format!("level {}", setup.level), format!("model {}", setup.shader_model)];
    found.extend(Features::of(kernel).iter().map(|feature| feature.to_string()));
    for value in kernel.values() {
        found.extend([kernel.ty(value).scalar.to_string(), format!("{} lanes", kernel.ty(value).lanes)]);
        found.push(match &kernel[value] {
            Node::Op(op, _) => op.to_string(),
            leaf => format!("{leaf:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        });
    }
    for (_, stmt) in kernel.stmts() {
        let kind = match stmt {
            Stmt::Load { atomic: true, .. } => "atomic load".into(),
            Stmt::Load { .. } => "load".into(),
            Stmt::Store { .. } => "store".into(),
            Stmt::Atomic { op, .. } => format!("atomic {op}"),
            Stmt::Update { .. } => "update".into(),
            Stmt::Barrier(fence) => format!("barrier {} {}", fence.shared, fence.device),
            Stmt::If { results, .. } => format!("if with {} results", results.len()),
            Stmt::For(for_loop) => format!("for with {} results", for_loop.results.len()),
            Stmt::Exchange { expected: None, .. } => "exchange".into(),
            Stmt::Exchange { .. } => "compare-exchange".into(),
            Stmt::DoWhile { .. } => "do".into(),
            Stmt::Wave { op, .. } => op.name().into(),
            other => panic!("the generator cannot make {other:?}"),
        };
        found.extend(stmt.place().map(|place| format!("{kind} {:?}", kernel[place.memory].space)));
        found.push(kind);
    }
    for (_, memory) in kernel.memories() {
        found.push(format!("{:?} of {}", memory.space, if memory.mixed { "bytes" } else { memory.element.name() }));
        found.extend(matches!(memory.size, Size::Dynamic(_)).then(|| "dynamic size".into()));
    }
    let flags = [
        ("launch extent", kernel.grid.threads.iter().any(|axis| matches!(axis.extent, Extent::Launch(_)))),
        ("aliases", !inputs.aliases.is_empty()),
        ("always clear", setup.always_clear),
        ("native bindings", setup.native_bindings),
        ("random order", !setup.first_passes.is_empty()),
    ];
    found.extend(flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0.into()));
    found
}

#[test]
fn the_generator_reaches_everything() {
    let mut wanted: BTreeSet<String> = Op::ALL.iter().map(Op::to_string).collect();
    wanted.extend(Features::default().complement().iter().map(|feature| feature.to_string()));
    for ty in Scalar::ALL {
        wanted.extend([ty.to_string(), format!("Shared of {ty}"), format!("Private of {ty}")]);
        wanted.extend((*ty != Scalar::BF16).then(|| format!("Buffer of {ty}")));
    }
    for space in [Space::Buffer, Space::Shared, Space::Private, Space::Texture(1), Space::Texture(2), Space::Texture(3)]
    {
        wanted.extend(["load", "store", "atomic add", "update"].map(|kind| format!("{kind} {space:?}")));
    }
    let rest = "Buffer of bytes, Shared of bytes, Private of bytes, dynamic size, 2 lanes, 3 lanes, 4 lanes, 8 lanes, \
        Const, Uniform, BlockId, ThreadId, ThreadCount, Var, atomic load, atomic mul, atomic min, atomic max, atomic and, \
        atomic or, atomic xor, barrier false false, barrier true false, barrier false true, barrier true true, \
        if with 0 results, if with 2 results, for with 0 results, for with 2 results, launch extent, aliases, \
        exchange Buffer, exchange Shared, exchange Private, compare-exchange, do, \
        always clear, native bindings, random order, level 0, level 1, level 2, model 51, model 60, model 62, model 66";
    wanted.extend(rest.split(", ").map(String::from));
    for case in cases(10_000, Profile::Full) {
        for found in traits(&case) {
            wanted.remove(&found);
        }
        if wanted.is_empty() {
            return;
        }
    }
    panic!("never generated: {wanted:?}");
}

#[test]
fn cases_are_defined_and_read_back_unchanged() {
    for case in cases(300, Profile::Full) {
        assert_eq!(interp::check(&case.kernel, &mut case.inputs.clone()).unwrap(), [], "{case}");
        let text = case.to_string();
        assert_eq!(Case::recorded(parse(&text).unwrap().remove(0), &text).unwrap(), case);
    }
}

#[test]
fn exact_cases_are_told_from_others() {
    let is_exact = |case: &Case| {
        let (mut plain, mut enforced) = (case.inputs.clone(), case.inputs.clone());
        interp::run(&case.kernel, &mut plain).unwrap();
        interp::run(&exact::enforce(&case.kernel).unwrap(), &mut enforced).unwrap();
        plain == enforced
    };
    // The rest differ in the sign of a zero.
    assert!(cases(100, Profile::Exact).filter(is_exact).count() > 90);
    assert!(cases(100, Profile::Full).filter(is_exact).count() < 85);
}
