//! `sylvite equiv`, `--verify-each`, `--prove-each` and `sylvite mutate`: no verdict may claim more than is so.

mod support;

use serde_json::Value;
use support::{Folder, Outcome, repository};

const ARGUMENTS: &str = "src: buffer<i32>, out: buffer<i32>, n: i32, g: f32";

fn kernel(body: &str) -> String {
    let grid = if body.contains("threads.") { "" } else { "for x in threads.x(4)" };
    format!("syl 1 kernel k({ARGUMENTS}) {{ {grid} {body} }}")
}

fn equiv_in(folder: &Folder, a: &str, b: &str, options: &[&str]) -> Outcome {
    folder.write("a.syl", kernel(a));
    folder.write("b.syl", kernel(b));
    folder.run(&[&["equiv", "a.syl", "b.syl"], options].concat())
}

fn equiv(a: &str, b: &str, options: &[&str]) -> Outcome {
    equiv_in(&Folder::new(), a, b, options)
}

#[track_caller]
fn expect(outcome: Outcome, status: i32, text: &str) {
    let said = outcome.output + &outcome.errors;
    assert!(outcome.status == Some(status) && said.contains(text), "{:?}\n{said}", outcome.status);
}

fn sum_over(range: &str) -> String {
    format!("let v = for i in range({range}) with a = 0 {{ yield a + src[i] }}  out[x] = v")
}

fn in_blocks(value: &str) -> String {
    format!("for b in blocks.x(?) for x in threads.x(4) out[b * 4 + x] = {value}")
}

const REVERSED: &str = "shared t: i32[4]  t[x] = src[x]  barrier(shared)  out[x] = t[3 - x]";

#[test]
fn invented_inputs_tell_near_misses_apart() {
    let plain = |value: &str| format!("out[x] = {value}");
    for (a, b) in [
        (sum_over("0, n"), sum_over("0, min(n, 1)")),
        (sum_over("0, n"), sum_over("0, min(n, 300)")),
        (sum_over("0, n"), sum_over("0, max(n, 1)")),
        (plain("i32(g)"), plain("i32(abs(g))")),
        (plain("i32(g < 1000.5)"), plain("i32(g <= 1000.5)")),
        (plain("i32(g == g)"), plain("1")),
        (plain("n / 8"), plain("div_round_to_zero(n, 8)")),
        (plain("n * 2 / 2"), plain("n")),
        (plain("select(n * 3 + x == 98765, 0, n)"), plain("n")),
        (plain("n"), plain("select(n - 7 == 123456, 0, n)")),
        (plain("i32(src[x] == 4242)"), plain("0")),
        (in_blocks("b % 4"), in_blocks("b")),
        (in_blocks("i32(u8(b))"), in_blocks("b")),
        (in_blocks("b"), in_blocks("min(b, 5000)")),
        ("for x in threads.x(?) out[x] = x".into(), "for x in threads.x(?) out[x] = x % 64".into()),
        (REVERSED.into(), REVERSED.replace("barrier(shared)", "barrier(device)")),
    ] {
        let outcome = equiv(&a, &b, &["--no-proof"]);
        assert!(outcome.status == Some(1) && outcome.output.contains("different: B "), "{b}\n{}", outcome.output);
    }
    expect(equiv(&sum_over("0, n"), &sum_over("0, n"), &["--no-proof"]), 0, "no difference found: tested on");
}

#[test]
fn a_scalar_varies_in_an_arm_that_few_inputs_take() {
    let with_index = |index: &str| {
        let body = format!("for x in threads.x(4) if n == 77 {{ out[x] = src[{index}] }}");
        format!("syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, n: i32, src.min.0: i32) {{ {body} }}")
    };
    let folder = Folder::new();
    folder.write("a.syl", with_index("x - src.min.0"));
    folder.write("b.syl", with_index("x + src.min.0"));
    expect(folder.run(&["equiv", "a.syl", "b.syl", "--no-proof"]), 1, "different: B ");
}

#[test]
fn a_launch_that_is_too_long_is_tested_on_some_of_its_blocks() {
    let launch = |value: &str| {
        format!("for b in blocks.x(60000) for c in blocks.y(60000) for x in threads.x(4) out[b + c] = {value}")
    };
    expect(equiv(&launch("b + c"), &launch("c + b"), &["--no-proof"]), 0, "no difference found: tested on");
    let last_block_differs = launch("min(b + c, 119997)");
    expect(equiv(&launch("b + c"), &last_block_differs, &["--no-proof"]), 1, "[59999, 59999, 0]] ran");
}

#[test]
fn a_kernel_that_relies_on_cleared_memory_is_tested_as_cleared() {
    let adding = |value: &str| format!("shared t: i32[4]  t[x] = t[x] + {value}  out[x] = t[x]");
    expect(equiv(&adding("n"), &adding("n * 2"), &["--no-proof"]), 1, "with memory cleared as by `zero-init`, B ");
    expect(equiv(&adding("n"), "out[x] = n", &["--no-proof"]), 0, "interpreted only as `zero-init` leaves it");

    let folder = Folder::new();
    folder.write("k.syl", kernel(&adding("min(n, src[x])")));
    folder.write("wrong.rules", "rules 1  rule wrong for T in int (min ?x ?y) => ?x");
    expect(folder.run(&["opt", "k.syl", "--verify-each"]), 0, "interpreted only as `zero-init` leaves it");
    expect(folder.run(&["opt", "k.syl", "--verify-each", "--zero-init=never"]), 0, "interpreted only as");
    expect(folder.run(&["opt", "k.syl", "--verify-each", "--rules=wrong.rules"]), 1, "pass `simplify` changes");
}

#[test]
fn a_verdict_covers_the_signature_and_the_launch() {
    let launch = |count: &str| format!("for b in blocks.x({count}) for x in threads.x(8) out[b * 8 + x] = 1");
    for other in ["\"n / 16\"", "\"(n + 7) / 8\"", "\"width / 8\"", "\"n ? 1 : 2\"", "?", "1"] {
        expect(equiv(&launch("\"n / 8\""), &launch(other), &["--no-proof"]), 1, "`b` runs to `n / 8` in A");
    }
    expect(equiv(&launch("\"n / 8\""), &launch("\"n >> 3\""), &["--no-proof"]), 0, "no difference found");

    let folder = Folder::new();
    folder.write("a.syl", "syl 1 kernel k(out: buffer<i32>, n: i32, m: i32) { out[0] = n }");
    for (arguments, words) in [
        ("out: buffer<i32>, n: i32, m: u8", "only A has the argument `m: i32`"),
        ("out: buffer<i32>[1], n: i32, m: i32", "only A has the argument `out: buffer<i32>`"),
        ("out: buffer<i32>, m: i32, n: i32", "in another order"),
    ] {
        folder.write("b.syl", format!("syl 1 kernel k({arguments}) {{ out[0] = n }}"));
        expect(folder.run(&["equiv", "a.syl", "b.syl"]), 1, words);
    }
}

#[test]
fn buffers_overlap_if_they_may() {
    let (reloads, reuses) =
        ("out[x] = src[x] + 1  out[x + 4] = src[x]", "let v = src[x]  out[x] = v + 1  out[x + 4] = v");
    expect(equiv(reloads, reuses, &["--no-proof"]), 0, "no difference found");
    expect(equiv(reloads, reuses, &["--no-proof", "--may-alias"]), 1, "is the same buffer as");
}

#[test]
fn a_difference_is_saved_as_a_case_and_as_json() {
    let folder = Folder::new();
    let options = ["--no-proof", "--save-case=cases", "--verdicts=v.json"];
    expect(equiv_in(&folder, &sum_over("0, n"), &sum_over("0, min(n, 1)"), &options), 1, "different");
    let json: Value = serde_json::from_str(&folder.read("v.json")).unwrap();
    assert_eq!((&json["version"], &json["verdicts"][0]["verdict"]), (&1.into(), &"different".into()));
    assert_ne!(folder.succeeds(&["run", "cases/k-a.syl"]).output, folder.succeeds(&["run", "cases/k-b.syl"]).output);

    folder.write("racy.syl", "syl 1 kernel k(out: buffer<i32>) { for x in threads.x(2) out[0] = x }");
    expect(folder.run(&["run", "racy.syl", "--arg=out=zeros:1", "--check", "--verdicts=v.json"]), 1, "data race");
    assert!(folder.read("v.json").contains(r#""fault": "Race""#));
}

/// The form of version 1 is a promise to the programs that read it.
#[test]
fn verdicts_keep_their_form() {
    let folder = Folder::new();
    folder.write("k.syl", "syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = n * 8 }");
    folder.succeeds(&["opt", "k.syl", "--passes=powers-of-two", "--verify-each", "--verdicts=v.json"]);
    let mut json: Value = serde_json::from_str(&folder.read("v.json")).unwrap();
    assert!(json["verdicts"][0]["tests"]["input_sets"].take().as_u64().unwrap() > 4);
    let tests = r#"{"input_sets": null, "accesses": 1, "accesses_run": 1, "branch_arms": 0, "branch_arms_taken": 0}"#;
    let verdict = r#""kernel": "k", "pass": "powers-of-two", "verdict": "tested", "reason": "none was asked for""#;
    let expected = format!(r#"{{"version": 1, "verdicts": [{{{verdict}, "tests": {tests}}}]}}"#);
    assert_eq!(json, serde_json::from_str::<Value>(&expected).unwrap());
}

#[test]
#[ignore = "needs Z3"]
fn kernels_are_proved_equivalent() {
    for (a, b) in [
        ("let v = src[x]  if v < n { out[x] = v } else { out[x] = n }", "out[x] = 0  out[x] = min(src[x], n)"),
        ("out[x] = n / 8", "out[x] = n >> 3"),
        (&sum_over("0, 3"), "out[x] = reduce_add<i32>(src[ramp<i32x3>(0, 1)])"),
        ("private p: i32[2]  p[0] = n  p[1] = x  out[x] = p[src[x] & 1]", "out[x] = select(src[x] % 2 == 0, n, x)"),
        (REVERSED, "out[x] = src[3 - x]"),
        ("out[x] = src[3 - x]", REVERSED),
        ("out[x] = src[x]", "for x in threads.x(4) fallback_group(2, 1, 1) out[x + 2] = src[x + 2]  out[x] = src[x]"),
        (
            "out[x] = 1  out[x + n] = 2",
            "for x in threads.x(4) fallback_group(2, 1, 1) out[x] = 1  out[x + 2] = 1  out[x + n] = 2  out[x + 2 + n] = 2",
        ),
        ("atomic add(out[0], x * 2)", "atomic out[0] with old { yield x + old + x }"),
    ] {
        expect(equiv(a, b, &["--require-proof"]), 0, "equivalent: proved for every input");
    }
}

#[test]
#[ignore = "needs Z3"]
fn anything_less_than_a_proof_says_what_it_covers() {
    let (a, b) = (sum_over("0, n"), sum_over("0, max(n, 0)"));
    expect(equiv(&a, &b, &["--unroll-bound=3"]), 0, "no loop with a variable count runs more than 3 times");
    expect(equiv(&a, &b, &["--require-proof"]), 1, "less of a proof");
    expect(equiv(&a, &b, &["--require-proof=bounded"]), 0, "within bounds");
    let [a, b] = ["out[x] = src[x]"; 2];
    expect(equiv(a, b, &["--may-alias"]), 0, "no buffer that is written overlaps another");
    let swapped = "fallback_group(2, 1, 1) out[x + n] = 2  out[x] = 1  out[x + 2] = 1  out[x + 2 + n] = 2";
    expect(equiv("out[x] = 1  out[x + n] = 2", swapped, &[]), 1, "different");
    let split = "let v = atomic out[0]  atomic exchange(out[0], v + 1)";
    expect(equiv("atomic add(out[0], 1)", split, &["--require-proof"]), 1, "less of a proof");
}

/// Each fault shows only where `n` is a number that no test would think of.
#[test]
#[ignore = "needs Z3"]
fn the_solver_finds_rare_faults_and_the_interpreter_confirms_them() {
    let rarely = |deed: &str| format!("if (u32(n) ^ (u32(n) >> 7)) * 40503 == 1234567 {{ {deed} }}");
    let late_store = REVERSED.replace("out[x] =", &format!("{}  out[x] =", rarely("t[x] = 9  t[x] = src[x]")));
    for (a, b, words) in [
        ("out[x] = n", format!("out[x] = n  {}", rarely("out[x] = 0")), "changes the result"),
        ("out[x] = n", format!("out[x] = n  {}", rarely("let v = src[-1]")), "out of bounds"),
        ("out[x] = n", format!("{}  out[x] = n", rarely("let v = out[3 - x]")), "data race"),
        ("out[0] = n", format!("{}  out[0] = n", rarely("out[0] = x")), "data race"),
        ("out[x] = n", format!("private p: i32[1]  {}  out[x] = n", rarely("let v = p[0]")), "uninitialised"),
        ("out[x] = n", format!("private p: i32[1]  {}  out[x] = n", rarely("p[x] = 1")), "out of bounds"),
        (REVERSED, late_store, "data race"),
        (
            "out[x] = n",
            format!("fallback_group(2, 1, 1) out[x] = n  out[x + 2] = n  {}", rarely("out[3] = 0")),
            "data race",
        ),
        (&sum_over("0, 2"), format!("{}  {}", sum_over("0, 2"), rarely("out[x] = src[0]")), "changes the result"),
    ] {
        expect(equiv(a, &b, &["--no-proof"]), 0, "no difference found");
        expect(equiv(a, &b, &[]), 1, words);
    }
    let diverges = format!("{}  out[x] = n", rarely("if x == 0 { barrier() }"));
    expect(equiv("out[x] = n", &diverges, &["--require-proof=bounded"]), 1, "only some threads reach");
}

#[test]
#[ignore = "needs Z3"]
fn every_pass_on_a_real_kernel_is_proved() {
    for app in ["box_blur", "corners"] {
        let file = repository(&format!("tests/corpus/apps.{app}.stmt"));
        expect(Folder::new().run(&["opt", &file, "--require-proof"]), 0, "equivalent: proved for every input");
    }
}

#[test]
#[ignore = "needs Z3"]
fn mutants_of_a_real_kernel_are_killed_and_never_proved() {
    let (folder, file) = (Folder::new(), repository("tests/corpus/apps.box_blur.stmt"));
    expect(folder.run(&["mutate", &file, "--mutants=6", "--cross-check", "--verdicts=v.json"]), 0, "false proofs: 0");
    let json: Value = serde_json::from_str(&folder.read("v.json")).unwrap();
    let fates = json["verdicts"].as_array().unwrap().iter().map(|row| &row["verify_each"]);
    assert_eq!(fates.filter(|fate| *fate == "killed" || *fate == "equivalent").count(), 6, "{json}");
}
