//! `sylvite prove`. The whole proof is `sylvite prove` itself; these check that it can fail.

mod support;

use support::{Folder, Outcome};

fn prove(rules: &str, options: &[&str]) -> Outcome {
    let folder = Folder::new();
    folder.write("mine.rules", format!("rules 1 {rules}"));
    folder.run(&[&["prove", "mine.rules"], options].concat())
}

#[track_caller]
fn expect(outcome: Outcome, status: i32, text: &str) {
    let said = outcome.output + &outcome.errors;
    assert!(outcome.status == Some(status) && said.contains(text), "{:?}\n{said}", outcome.status);
}

const DOUBLE: &str = "rule double for T in int (add ?x ?x) => (shl ?x 1)";

#[test]
#[ignore = "needs Z3"]
fn a_true_rule_is_proved_at_each_type() {
    expect(prove(DOUBLE, &[]), 0, "rules: 8 of 8 cases proved");
}

#[test]
#[ignore = "needs Z3"]
fn the_solver_finds_what_testing_cannot() {
    let rare = "rule rare for T in i64 (eq (mul ?x 3) -370370367370368) => false";
    expect(prove(rare, &[]), 1, "with ?x = -123456789123456: the left side is true, but the right is false");
    let on_bits = "rule rare for T in u32 (eq (xor ?x 0x1234567) 0x7654321) => false";
    expect(prove(on_bits, &[]), 1, &format!("with ?x = {}", 0x123_4567 ^ 0x765_4321));
}

#[test]
#[ignore = "needs Z3"]
fn guards_must_be_satisfiable() {
    expect(prove("rule never for T in u32 (add ?x ?y) => 7 if (lt ?x ?y) (lt ?y ?x)", &[]), 1, "never applies");
    expect(prove("rule once for T in u32 (add ?x #c) => (add ?x 98765) if (eq #c 98765)", &[]), 0, "1 of 1");
}

#[test]
#[ignore = "needs Z3"]
fn floats_are_held_to_their_bits() {
    expect(prove("rule zero for T in f32 (add ?x 0.0) => ?x", &[]), 1, "FALSE: rule zero, T=f32");
    expect(prove("rule size for T in float (abs (abs ?x)) => (abs ?x)", &[]), 0, "4 of 4");
}

#[test]
#[ignore = "needs Z3"]
fn giving_up_is_not_a_proof() {
    let hard = "rule hard for T in u64 (mod (mod ?x #a) #b) => (mod ?x #b) if (lt 0 #a) (lt 0 #b) (eq (mod #a #b) 0)";
    expect(prove(hard, &["--effort", "100"]), 1, "unproved: rule hard, T=u64: tested at");
    expect(prove(hard, &["--timeout", "1ms"]), 1, "0 of 1 cases proved, 1 unproved");
}

#[test]
#[ignore = "needs Z3"]
fn one_pass_is_proved_alone() {
    let folder = Folder::new();
    expect(folder.run(&["prove", "--only=library-functions", "--require-proof", "--verdicts=v.json"]), 1, ", 0 false");
    assert!(folder.read("v.json").contains(r#""verdict": "tested""#));
    expect(Folder::new().run(&["prove", "--only", "bools"]), 0, ", 0 unproved, 0 false");
}

#[test]
fn a_plainly_false_rule_needs_no_solver() {
    let outcome = prove("rule halve for T in int (div (mul ?x 2) 2) => ?x", &["--solver", "no-such-solver"]);
    assert!(outcome.output.contains("FALSE: rule halve, T=i8\n  with ?x = "), "{}", outcome.output);
    expect(outcome, 1, "0 of 8 cases proved, 0 unproved, 8 false");
}

#[test]
fn a_missing_solver_or_name_is_an_error() {
    expect(prove(DOUBLE, &["--solver", "no-such-solver"]), 1, "pip install z3-solver");
    expect(prove(DOUBLE, &["--only", "euclide"]), 1, "did you mean `euclid`");
}

#[test]
#[cfg(unix)]
fn a_solver_that_misbehaves_proves_nothing() {
    let with =
        |script: &str| prove("rule r for T in u8 (add ?x ?x) => (shl ?x 1)", &["--timeout", "1s", "--solver", script]);
    expect(with("true"), 1, "ended without an answer");
    expect(with("sh -c 'echo \"(error oops)\"; echo unsat; exec sleep 9'"), 1, "answered `(error oops)`");
    expect(with("yes unknown"), 1, "unproved: rule r, T=u8: tested at every input");
}
