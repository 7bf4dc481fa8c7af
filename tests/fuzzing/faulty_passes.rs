//! A pass from outside, with one bug of each kind: validation and the fuzzer must name it, and the reducer shrink it.

use sylvite::fuzz::{Case, Profile, Tester, Verdict};
use sylvite::halide::import;
use sylvite::ir::{Fence, Kernel, Op, Place, Result, Rewrite, Rewriter, Space, Stmt, StmtId, parse};
use sylvite::passes::{Context, Contract, Level, Options, Pass, Registry};
use sylvite::validate::Validator;

#[derive(Clone, Copy)]
enum Faulty {
    SwapsMinAndMax,
    DropsBarriers,
    DropsStoresToAllocations,
    ReadsAhead,
    GuardsBarriers,
    ForgetsLoads,
    Panics,
}

const BUGS: [(&Faulty, &str); 7] = [
    (&Faulty::SwapsMinAndMax, "changes the result"),
    (&Faulty::DropsBarriers, "introduces a data race"),
    (&Faulty::DropsStoresToAllocations, "introduces an uninitialised read"),
    (&Faulty::ReadsAhead, "introduces an access out of bounds"),
    (&Faulty::GuardsBarriers, "introduces a divergent barrier"),
    (&Faulty::ForgetsLoads, "makes invalid IR"),
    (&Faulty::Panics, "panics at tests/fuzzing/faulty_passes.rs"),
];

impl Pass for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn doc(&self) -> &'static str {
        "Has a bug."
    }

    fn contract(&self) -> Contract {
        Contract::default()
    }

    fn run(&self, kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
        match self {
            Faulty::SwapsMinAndMax => {
                kernel.rewrite_ops(|site| (site.op == Op::Min).then(|| site.operands[0].max(site.operands[1])))
            }
            _ => kernel.rewrite(self),
        }
        .map(Some)
    }
}

impl Rewrite for Faulty {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        match (self, &old[id]) {
            (Faulty::DropsBarriers, Stmt::Barrier(_)) => b.barrier(Fence::default()),
            (Faulty::DropsStoresToAllocations, Stmt::Store { place, .. }) if !old[place.memory].space.is_argument() => {
            }
            (Faulty::ReadsAhead, Stmt::Load { place, .. }) if old[place.memory].space == Space::Buffer => {
                b.load(Place::new(place.memory, rewriter.value(place.index()) + 1), old[place.memory].element);
                rewriter.copy(id);
            }
            (Faulty::GuardsBarriers, Stmt::Barrier(fence)) => {
                b.when(b.thread_id(sylvite::ir::Axis::X).eq(0), || b.barrier(*fence));
            }
            (Faulty::ForgetsLoads, Stmt::Load { .. }) => {}
            (Faulty::Panics, Stmt::Barrier(_)) => panic!("a barrier"),
            _ => rewriter.copy(id),
        }
    }
}

fn registry_with(pass: &'static Faulty) -> Registry {
    let mut registry = Registry::default();
    registry.insert(pass, registry.passes()[0].name()).unwrap();
    registry
}

#[test]
fn validation_names_the_pass_the_fault_and_the_inputs() {
    let kernel = parse(
        "syl 1 kernel reverse(src: buffer<i32>, out: buffer<i32>, t7: i32, t8: i32) {
           for x in threads.x(4)
           shared tile: i32[4]
           tile[x] = min(src[x - 20 - t7], 100)
           barrier(shared)
           if t8 == 37 { out[x] = tile[3 - x] }
         }",
    );
    let kernel = kernel.unwrap().remove(0);
    let validator = Validator::new(&kernel);
    assert_eq!(validator.caveat(), None);
    for (pass, fault) in &BUGS[..6] {
        let pipeline = registry_with(pass).standard(Level::O2);
        let error = pipeline.run(kernel.clone(), &mut Context::new(&Options::default()), |step| validator.check(step));
        let error = error.unwrap_err().to_string();
        assert!(error.starts_with(&format!("pass `faulty` {fault}")), "{error}");
        assert!(error.contains("t7 = -") || *fault == "makes invalid IR", "{error}");
    }
}

#[test]
fn validation_says_what_it_could_not_exercise() {
    let caveat = |body: &str| {
        let kernel = parse(&format!("syl 1 kernel k(out: buffer<i32>, n: i32) {{ for x in threads.x(2) {body} }}"));
        Validator::new(&kernel.unwrap()[0]).caveat().unwrap().to_string()
    };
    assert!(caveat("out[n] = x").contains("so it was not interpreted; the best guess ended in: data race"));
    assert!(caveat("out[x] = 1 if n * n == 2 { out[x] = 2 }").contains("reach 1 of the 2 accesses"));
}

#[test]
fn validation_exercises_the_whole_of_halides_kernels() {
    for text in [include_str!("../halide/predicated_tail.stmt"), include_str!("../halide/heap_in_kernel.stmt")] {
        for kernel in import(text, None).unwrap().kernels {
            assert_eq!(Validator::new(&kernel).caveat(), None);
        }
    }
}

#[test]
fn a_wrong_shift_shows_between_rounding_to_zero_and_saturating() {
    let shifted_by = |bits: u32| {
        let text = format!(
            "syl 1 kernel k(src: buffer<i32>, out: buffer<i8>, multiplier: i32) {{
               for x in threads.x(64)
               let scaled = rounding_mul_shift_right(src[x], multiplier, 31u32)
               out[x] = saturating_cast<i8>(rounding_shift_right(scaled, {bits}u32))
             }}"
        );
        parse(&text).unwrap().remove(0)
    };
    assert!(Validator::new(&shifted_by(12)).compare(&shifted_by(13), "the change").is_err());
}

#[test]
fn inputs_are_found_for_a_kernel_that_stores_many_planes() {
    let (mut offsets, mut stores) = (String::new(), String::new());
    for plane in 0..24 {
        offsets += &format!(", t{plane}: i32");
        stores += &format!("out[z * out.stride.2 + t{plane} + x] = {plane}\n");
    }
    let text = format!(
        "syl 1 kernel k(out: buffer<i32>, out.stride.2: i32{offsets}) {{
           for z in blocks.z(4)
           for x in threads.x(16)
           {stores}
         }}"
    );
    assert_eq!(Validator::new(&parse(&text).unwrap()[0]).caveat(), None);
}

#[test]
fn the_fuzzer_names_the_pass_and_reduces_the_kernel() {
    for (pass, fault) in BUGS {
        let registry = registry_with(pass);
        let (tester, cause) = (Tester::new(&registry), format!("pass `faulty` {fault}"));
        let failure = |case: Case| match tester.test(&case).verdict {
            Verdict::Failed(finding) if finding.cause.starts_with(&cause) => Some(tester.reduce(case, &finding)),
            _ => None,
        };
        let reduced =
            (0..300).map(|seed| Case::generate(seed, Profile::Full, &registry)).find_map(failure).expect(fault);
        assert!(reduced.to_string().lines().count() < 20, "{reduced}");
    }
}

#[test]
fn a_difference_in_some_blocks_counts_only_if_the_whole_launch_has_it() {
    let storing = |index: &str, value: &str| {
        let text = format!("syl 1 kernel k(out: buffer<i32>) {{ for b in blocks.x(4)  out[{index}] = {value} }}");
        sylvite_ir::parse(&text).unwrap().remove(0)
    };
    let forwards = storing("b", "b");
    let mut inputs = sylvite_ir::interp::Dispatch::of(&forwards).with_buffer("out", &[9; 4]);
    inputs.only_blocks.insert([0, 0, 0]);
    let validator = Validator::on(&forwards, inputs).unwrap();
    validator.compare(&storing("3 - b", "3 - b"), "it").unwrap();
    assert!(validator.compare(&storing("3 - b", "b"), "it").unwrap_err().message.contains("changes the result"));
}
