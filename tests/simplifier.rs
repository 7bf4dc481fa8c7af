//! The simplifier from the command line: rule files, budgets, the listing and `sylvite explain`.

mod support;

use support::Folder;

const KERNEL: &str = "syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = (n ^ 1) ^ 2  out[1] = (n | 1) - (n & -2) }";
const ODD_LESS_EVEN: &str = "rules 1\nrule odd-less-even for T in int (sub (or ?x 1) (and ?x -2)) => 1\n";

fn simplified(options: &[&str]) -> String {
    let folder = Folder::new();
    folder.write("k.syl", KERNEL);
    folder.write("mine.rules", ODD_LESS_EVEN);
    folder.write("off.rules", "rules 1 rule xor-xor for T in u8 (xor (xor ?x #a) #b) => (xor ?x (xor #a #b))");
    folder.succeeds(&[&["opt", "k.syl", "--passes", "simplify"], options].concat()).output
}

#[test]
fn a_rule_file_adds_and_replaces_rules() {
    let found = |options| ["out[0] = n ^ 3", "out[1] = 1"].map(|line| simplified(options).contains(line));
    assert_eq!(found(&[]), [true, false]);
    assert_eq!(found(&["--rules", "mine.rules"]), [true, true]);
    assert_eq!(found(&["--rules", "mine.rules", "--rules", "off.rules"]), [false, true]);
    assert_eq!(found(&["--rules", "mine.rules", "--no-built-in-rules"]), [false, true]);
    assert_eq!(found(&["--rules", "mine.rules", "--disable-rule", "xor-xor"]), [false, true]);
    assert_eq!(found(&["--rules", "mine.rules", "--disable-rule", "odd-less-even"]), [true, false]);
}

#[test]
fn a_disabled_rule_must_exist_and_is_named_in_the_banner() {
    let folder = Folder::new();
    folder.write("k.syl", KERNEL);
    assert!(
        folder
            .succeeds(&["compile", "k.syl", "--disable-rule", "xor-xor"])
            .output
            .contains("-O2 --disable-rule xor-xor\n")
    );
    assert!(folder.fails(&["compile", "k.syl", "--disable-rule", "xor-xro"]).contains("did you mean `xor-xor`"));
}

#[test]
fn minimising_drops_one_of_two_rules_that_derive_each_other() {
    let folder = Folder::new();
    let more = "rule same-again for T in i32 (sub (or ?y 1) (and ?y -2)) => 1
        rule cancel for T in int (sub (add ?x ?y) ?x) => ?y";
    folder.write("mine.rules", format!("{ODD_LESS_EVEN}{more}"));
    let listed = folder.succeeds(&["rules", "--no-built-in-rules", "--rules", "mine.rules", "--minimise"]).output;
    assert!(listed.contains("// derivable: same-again\n// derivable: cancel\n"), "{listed}");
    assert_eq!(
        listed.lines().filter(|line| line.starts_with("rule ")).collect::<Vec<_>>(),
        ["rule odd-less-even for T in int"]
    );
}

#[test]
fn costs_and_budgets_are_options() {
    assert!(simplified(&["--cost-basic", "0"]).contains("(n ^ 1) ^ 2"));
    let explain = |options: &[&str]| {
        let arguments = [&["explain", "i32(i64(x) * i64(y) + i64(z))"], options].concat();
        Folder::new().succeeds(&arguments).output
    };
    assert!(explain(&[]).contains("= (add (mul x y) z) "));
    assert!(!explain(&["--budget-rounds", "1", "--budget-depth", "1"]).contains("= (add (mul x y) z) "));
}

#[test]
fn the_listing_is_a_rule_file() {
    let folder = Folder::new();
    let listed = folder.succeeds(&["rules"]).output;
    folder.write("all.rules", &listed);
    assert_eq!(folder.succeeds(&["rules", "--no-built-in-rules", "--rules", "all.rules"]).output, listed);
    assert_eq!(
        folder.succeeds(&["rules", "add-zero"]).output,
        "rules 1\n\nrule add-zero for T in int\n  (add ?x 0) => ?x\n"
    );
    assert!(folder.fails(&["rules", "add-zeor"]).contains("did you mean `add-zero`"));
}

#[test]
fn a_bad_rule_file_gets_a_caret() {
    let folder = Folder::new();
    folder.write("bad.rules", "\u{feff}rules 1\r\n\r\nrule r for T in int (addd ?x 0) => ?x\r\n");
    let errors = folder.fails(&["rules", "--rules", "bad.rules"]);
    assert!(errors.contains("bad.rules:3:22") && errors.contains("^^^^") && errors.contains("`add`?"), "{errors}");
}

#[test]
fn explain_shows_each_step() {
    let output =
        Folder::new().succeeds(&["explain", "select(!(a < b), a, b)", "--var", "a:u8", "--var", "b:u8"]).output;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        output.lines().map(words).collect::<Vec<_>>(),
        ["(select (not (lt a b)) a b)", "= (select (lt a b) b a) // select-not", "= (max a b) // select-lt-is-max"]
    );
}

#[test]
fn explain_takes_an_undeclared_variable_as_an_i32() {
    let last_form = |expression| {
        let output = Folder::new().succeeds(&["explain", expression]).output;
        output.lines().last().unwrap().split("//").next().unwrap().trim().to_string()
    };
    assert_eq!(last_form("x + y + z - x"), "= (add y z)");
    assert_eq!(last_form("min(x, y) <= x"), "= true");
    assert_eq!(last_form("x < x + 1"), "no rule makes this cheaper");
}

#[test]
fn explain_follows_a_value_of_a_kernel() {
    let folder = Folder::new();
    folder.write("k.syl", "syl 1 kernel k(out: buffer<i32>) { for x in threads.x(8) let low = x & 15  out[x] = low }");
    assert!(folder.succeeds(&["explain", "low", "--in", "k.syl"]).output.contains("= x  // normal form"));
    assert!(folder.fails(&["explain", "lo", "--in", "k.syl"]).contains("did you mean `low`"));

    let doublings: String = (0..60).map(|at| format!("let s{} = s{at} * s{at} + 1\n", at + 1)).collect();
    folder.write("k.syl", format!("syl 1 kernel k(out: buffer<i32>, s0: i32) {{ {doublings} out[0] = s60 }}"));
    assert!(folder.fails(&["explain", "s60", "--in", "k.syl"]).contains("more than 2000 terms"));
}

#[test]
fn explain_refuses_bad_expressions() {
    let refusal = |expression| Folder::new().fails(&["explain", expression, "--var", "a:i32"]);
    assert!(refusal("a + q(a)").contains("<expression>:1:5"));
    assert!(refusal("a +").contains("incomplete"));
    assert!(refusal("a + 1.5").contains("<expression>:1:"));
    assert!(refusal("").contains("incomplete"));
}

#[test]
fn the_e_graph_is_exported() {
    let folder = Folder::new();
    folder.succeeds(&["explain", "(a + 1) + 2", "--var", "a:i32", "--json", "e.json", "--dot", "e.dot"]);
    let graph: serde_json::Value = serde_json::from_str(&folder.read("e.json")).unwrap();
    let op = |id: &serde_json::Value| graph["nodes"][id.as_str().unwrap()]["op"].as_str().unwrap();
    let nodes = graph["nodes"].as_object().unwrap().values().filter(|node| node["eclass"] == graph["root_eclasses"][0]);
    let mut root: Vec<Vec<_>> =
        nodes.map(|node| node["children"].as_array().unwrap().iter().map(op).collect()).collect();
    root.sort();
    assert_eq!(root, [["a", "3"], ["add", "2"]]);
    assert_eq!(folder.read("e.dot").matches("[label=\"add\"]").count(), 3);
}
