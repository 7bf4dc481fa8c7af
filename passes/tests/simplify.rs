//! The `simplify` pass: what it finds, and what it must leave alone.

use std::collections::BTreeMap;

use sylvite_ir::{Kernel, interp, parse};
use sylvite_passes::rules::{Rule, RuleSet};
use sylvite_passes::{Context, Options, Registry};

fn kernel(body: &str) -> Kernel {
    let text =
        format!("syl 1 kernel k(out: buffer<i32>, n: i32, m: i32, f: f32) {{\nfor x in threads.x(16)\n{body}\n}}");
    parse(&text).unwrap_or_else(|error| panic!("{error}")).remove(0)
}

fn outputs(kernel: &Kernel) -> Vec<i32> {
    let mut dispatch = interp::Dispatch::of(kernel)
        .with_scalar("n", i32::MAX - 2)
        .with_scalar("m", -7)
        .with_scalar("f", 0.3f32)
        .with_buffer("out", &(-32..32).collect::<Vec<i32>>());
    interp::run(kernel, &mut dispatch).unwrap();
    dispatch.buffer("out")
}

/// The result, checked against the input on the interpreter, and the counters.
fn simplified(input: &Kernel, options: &Options) -> (Kernel, BTreeMap<String, u64>) {
    let mut counters = BTreeMap::new();
    let pipeline = Registry::default().pipeline(["simplify"]).unwrap();
    let output = pipeline.run(input.clone(), &mut Context::new(options), |step| {
        counters = step.counters.clone();
        Ok(())
    });
    let output = output.unwrap();
    output.verify().unwrap();
    assert_eq!(outputs(&output), outputs(input), "{output}");
    (output, counters)
}

#[track_caller]
fn becomes(options: &Options, before: &str, after: &str) {
    assert_eq!(simplified(&kernel(before), options).0.to_string(), kernel(after).to_string());
}

fn only(rules: &str) -> Options {
    let mut options = Options::default();
    options.rules = RuleSet::new(Rule::parse_all(&format!("rules 1 {rules}")).unwrap());
    options
}

#[test]
fn finds_simpler_forms() {
    for (before, after) in [
        ("out[(x * 3 + 2) / 3] = min(x, 100) & 255", "out[x] = x"),
        ("out[x] = (x * 6 + 4) % 3", "out[x] = 1"),
        ("out[x] = (x + 32) % 16", "out[x] = x"),
        ("out[x] = (x << 24) >> 24", "out[x] = x"),
        ("out[x] = i32(u16(u8(x)))", "out[x] = x"),
        ("out[x] = ((n + 1) + 2) - 3", "out[x] = n"),
        ("out[x] = (n + m) - (m + n)", "out[x] = 0"),
        ("out[x] = select(!(n < m), n, m)", "out[x] = max(n, m)"),
        ("out[x] = select(x < 16, n, m)", "out[x] = n"),
        ("out[x] = ((n & 255) + m) & 255", "out[x] = (n + m) & 255"),
        ("out[x] = i32(i64(n) * i64(m))", "out[x] = n * m"),
        ("for i in range(0, 4) { out[x] = min(i, 3) }", "for i in range(0, 4) { out[x] = i }"),
    ] {
        becomes(&Options::default(), before, after);
    }
}

#[test]
fn normal_forms_need_no_rules() {
    // `a` and `b` have ranges, and nothing else is known of them.
    let with_ranges =
        |value: &str| format!("let a = (n >> 24) ^ 1\nlet b = (m >> 24) ^ 1\nout[x] = {value}\nout[x + 16] = a ^ b");
    for (before, after) in [
        ("n + m + x - n", "m + x"),
        ("n * 5 + x + m * 5", "x + (n + m) * 5"),
        ("select(min(n, m) <= n, a, b)", "a"),
        ("min(a + b + 3, b + a + 1)", "a + b + 1"),
        ("a + 8 - min(a, 8)", "max(a, 8)"),
        ("min(a / 8, b / 8)", "min(a, b) / 8"),
        ("max(b, (b + 7) / 8 * 8)", "(b + 7) / 8 * 8"),
        ("(a * 6 + b + 3) / 3 - a * 2 - 1", "b / 3"),
        ("(a * 6 + b + 3) % 3", "b % 3"),
        ("select((a + 10) / 8 <= 0, n, m)", "select(a < -2, n, m)"),
        ("select(a + x < b + x, n, m)", "select(a < b, n, m)"),
        ("select((a < 3) & (a + 1 < 9), n, m)", "select(a < 3, n, m)"),
        ("select((n == m) & (n == m + 1), a, b)", "b"),
    ] {
        becomes(&only(""), &with_ranges(before), &with_ranges(after));
    }
}

#[test]
fn an_index_is_built_from_its_neighbour() {
    becomes(
        &Options::default(),
        "out[((x + 1) * m + n) & 63] = 1\nout[((x + 2) * m + n) & 63] = 2",
        "let v0 = (x + 1) * m + n\nout[v0 & 63] = 1\nout[(v0 + m) & 63] = 2",
    );
}

#[test]
fn invariant_terms_leave_a_loop() {
    let in_loop = |value: &str| format!("for i in range(0, 4) {{ out[x] = {value} }}");
    becomes(&Options::default(), &in_loop("i + n + m"), &in_loop("n + m + i"));
}

#[test]
fn a_branch_settles_only_what_is_used_inside_it_alone() {
    let options = Options::default();
    becomes(&options, "if m < n { out[x] = min(m, n) }", "if m < n { out[x] = m }");
    becomes(
        &options,
        "if n < m { out[x] = 1 } else { out[x] = min(m, n) }",
        "if n < m { out[x] = 1 } else { out[x] = m }",
    );
    becomes(&options, "for i in range(m, x) { out[x] = min(i, x) }", "for i in range(m, x) { out[x] = i }");
    let used_outside = "if n < m { out[x] = min(m, n) }\nout[x + 16] = min(m, n)";
    becomes(&options, used_outside, used_outside);
}

#[test]
fn keeps_what_may_wrap_or_round() {
    for body in [
        "out[x] = (n * 3) / 3",
        "out[x] = (n << 24) >> 24",
        "out[x] = select(n < n + 1, 1, 0)",
        "out[x] = n - 1",
        "out[x] = min(n + 3, n)",
        "out[x] = (n + 8) / 8 - 1",
        "out[x] = (n + 3) % 3",
        "out[x] = select(n + m < x + m, 1, 0)",
        "out[x] = i32((f + 0.0) * 1.0 - f)",
        "out[x] = i32(min(f, 1.0) - min(1.0, f))",
    ] {
        becomes(&Options::default(), body, body);
    }
}

#[test]
fn counts_shared_work_once() {
    // Factoring would save a multiplication if the products were not needed anyway.
    let shared = "let a = n * x\nlet b = m * x\nout[x] = a + b\nout[x + 16] = a\nout[x + 32] = b";
    becomes(&Options::default(), &format!("{shared}\nout[x + 48] = x & 31"), &format!("{shared}\nout[x + 48] = x"));
    becomes(&Options::default(), "out[x] = n * x + m * x", "out[x] = (n + m) * x");
}

#[test]
fn weighs_loops() {
    let options = only("rule regroup for T in int (add (add ?x ?y) ?z) => (add ?x (add ?y ?z))");
    becomes(&options, "for i in range(0, 4) { out[x] = (i + n) + m }", "for i in range(0, 4) { out[x] = i + (n + m) }");
}

#[test]
fn reads_no_variable_outside_its_scope() {
    // The class of `n * 3` gains a far cheaper form, which mentions the loop's index.
    let mut options = only("rule triple for T in int (sub (add (add ?i (add ?x ?x)) ?x) ?i) => (mul ?x 3)");
    options.costs.multiply = 10_000;
    let around = |inside: &str| format!("for i in range(0, 2) {{ out[x] = {inside} }}\nout[x + 16] = n * 3");
    becomes(&options, &around("i + (n + n) + n - i"), &around("n * 3"));
}

#[test]
fn introduces_no_lowered_feature() {
    let options = only("rule divide for T in int (xor (shr (xor ?x -1) 2) -1) => (div ?x 4)");
    becomes(&options, "out[x] = ((n ^ -1) >> 2) ^ -1", "out[x] = ((n ^ -1) >> 2) ^ -1");
    becomes(&options, "out[x] = (((n ^ -1) >> 2) ^ -1) + m / 3", "out[x] = n / 4 + m / 3");
}

#[test]
fn keeps_names() {
    becomes(&Options::default(), "let row = (n + 1) + 2\nout[x] = row", "let row = n + 3\nout[x] = row");
}

#[test]
fn reports_rules_and_why_it_stopped() {
    let counters = simplified(&kernel("out[x] = n ^ -1"), &Options::default()).1;
    assert_eq!((counters["rule xor-ones"], counters["stopped: saturated"]), (1, 1));

    let endless = only("rule grow for T in int (add ?x ?y) => (add (add ?x (mul ?y 2)) (sub 0 ?y))");
    let counters = simplified(&kernel("out[x] = n + m"), &endless).1;
    assert!(counters.contains_key("stopped: node limit") && counters["e-graph nodes"] < 100, "{counters:?}");
}

#[test]
fn a_long_chain_folds_in_a_graph_of_linear_size() {
    let chain: String = (1..5000).map(|at| format!("let s{at} = s{} + 1\n", at - 1)).collect();
    let (output, counters) = simplified(&kernel(&format!("let s0 = n\n{chain}out[x] = s4999")), &Options::default());
    assert!(output.to_string().contains("n + 4999") && counters["e-graph nodes"] < 16_000, "{counters:?}");
}
