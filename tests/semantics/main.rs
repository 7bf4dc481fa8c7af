//! The interpreter against Halide's CPU back end: every operation, at every type, on boundary values.
//!
//! Everything else is tested against the interpreter, so only this can find a meaning that the whole of Sylvite has
//! wrong. `probes` lists what to try, `halide` says what Halide has and defines, and `oracle` asks it.

mod halide;
mod oracle;
mod probes;

use std::collections::BTreeSet;

use probes::Probe;
use sylvite::ir::interp::{self, Buffer, Dispatch};
use sylvite::ir::{Builder, Const, Expr, Memory, Op, Place, Scalar, Size, Space};

#[test]
fn every_operation_is_probed_or_is_not_halides() {
    let probed: BTreeSet<Op> = probes::all().iter().map(|probe| probe.op).collect();
    for op in Op::ALL {
        assert!(probed.contains(op) != halide::NOT_HALIDES.contains(op), "`{op}` must be one or the other");
    }
}

#[test]
#[ignore = "needs Halide and a C++ compiler"]
fn the_interpreter_agrees_with_halide() {
    let probes = probes::all();
    let answers = oracle::ask(&probes);
    let mut disagreements = Vec::new();
    let mut compared = 0;
    for (probe, answer) in probes.iter().zip(answers) {
        let expected = match answer {
            Ok(lanes) => lanes,
            Err(reason) => {
                disagreements.push(format!("Halide refuses {probe}: {reason}"));
                continue;
            }
        };
        let found = interpret(probe);
        assert_eq!(found.len(), expected.len(), "{probe}");
        compared += found.len();
        for (position, (found, expected)) in found.into_iter().zip(expected).enumerate() {
            let row = &probe.rows[position / usize::from(probe.result.lanes)];
            if !halide::agrees(probe.op, row, found, expected) {
                let operands: Vec<String> = row.iter().map(Const::to_string).collect();
                disagreements.push(format!("{probe} of {} is {found}, and in Halide {expected}", operands.join(", ")));
                break;
            }
        }
    }
    println!("compared {compared} results of {} signatures", probes.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

/// The lanes of each row's result, from a kernel that loops over the rows.
fn interpret(probe: &Probe) -> Vec<Const> {
    let builder = Builder::new("probe");
    let buffer = |name: String, element| builder.add_memory(Memory::new(name, Space::Buffer, element, Size::Unknown));
    let row = builder.var(Scalar::I32);
    let body = builder.region(|| {
        // Each lane of each operand has a buffer of its own.
        let mut operands = Vec::new();
        let mut columns = 0..;
        for ty in &probe.operands {
            let mut lanes: Vec<Expr> = Vec::new();
            for column in columns.by_ref().take(ty.lanes.into()) {
                lanes.push(builder.load(Place::new(buffer(format!("in{column}"), ty.scalar), row), ty.scalar));
            }
            operands.push(builder.op(Op::Concat, &lanes));
        }
        let result = match probe.op {
            Op::Shuffle => operands[0].shuffle(probes::SHUFFLED_LANES),
            op => builder.typed_op(op, probe.result, &operands),
        };
        let out = buffer("out".into(), probe.result.scalar);
        for lane in 0..probe.result.lanes {
            builder.store(Place::new(out, row * i32::from(probe.result.lanes) + i32::from(lane)), result.lane(lane));
        }
        vec![]
    });
    builder.repeat(row, row.like(0), row.like(probe.rows.len() as i32), &[], body);
    let kernel = builder.finish().unwrap();
    kernel.verify().unwrap();

    let mut dispatch = Dispatch::of(&kernel);
    for column in 0..probe.rows[0].len() {
        dispatch.buffers.insert(format!("in{column}"), Buffer::of(probe.rows.iter().map(|row| row[column])));
    }
    let result_count = probe.rows.len() * usize::from(probe.result.lanes);
    dispatch.buffers.insert("out".into(), Buffer::of(vec![Const::int(probe.result.scalar, 0); result_count]));
    interp::run(&kernel, &mut dispatch).unwrap();
    dispatch.buffers["out"].elements(probe.result.scalar).collect()
}
