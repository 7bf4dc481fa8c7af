//! Reading and listing rule files.

use sylvite_passes::rules::{MAX_FILE_BYTES, MAX_RULES, Rule, RuleSet};

const VERSION_1: &str = include_str!("fixtures/version-1.rules");

fn listing<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> String {
    rules.into_iter().fold("rules 1\n".into(), |text, rule| text + &format!("{rule}\n"))
}

fn relisted(text: &str) -> String {
    listing(&Rule::parse_all(text).unwrap_or_else(|error| panic!("{error}")))
}

/// The message, and the text under the caret.
fn refusal(text: &str) -> (String, &str) {
    let error = Rule::parse_all(text).unwrap_err();
    (error.to_string(), error.span.range().and_then(|range| text.get(range)).unwrap_or_default())
}

#[test]
fn built_in_rules_are_well_typed_and_their_listing_reads_back() {
    let listed = listing(RuleSet::default().iter());
    assert_eq!(relisted(&listed), listed);
}

#[test]
fn no_built_in_rule_hides_another() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
    let texts = folder.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
    let written: usize = texts.map(|text| text.matches("\nrule ").count()).sum();
    assert_eq!(RuleSet::default().iter().len(), written);
}

#[test]
fn version_1_is_read() {
    let rules = Rule::parse_all(VERSION_1).unwrap();
    assert_eq!(rules.iter().map(|rule| rule.instances().count()).collect::<Vec<_>>(), [8, 6, 6, 1, 4, 1]);
    let listed = listing(&rules);
    assert!(
        listed
            .contains("(select ?p:bool (and ?x 2147483647) -1) => (select ?p (and ?x (not T.lowest)) (cast:T 255:i8))")
    );
    assert_eq!(relisted(&listed), listed);
}

#[test]
fn layout_makes_no_difference() {
    let spaced = VERSION_1.replace(' ', "\t ").replace('\n', " \n\n");
    for text in [VERSION_1.replace('\n', "\r\n"), VERSION_1.replace('\n', "\r"), format!("\u{feff}{VERSION_1}"), spaced]
    {
        assert_eq!(relisted(&text), relisted(VERSION_1));
    }
}

#[test]
fn a_rule_replaces_one_of_its_name() {
    let mine = Rule::parse_all("rules 1 rule add-zero for T in u8 (add ?y 0) => ?y").unwrap();
    let rules = RuleSet::default().with(mine);
    assert_eq!(rules.iter().len(), RuleSet::default().iter().len());
    assert!(listing(rules.iter()).contains("rule add-zero for T in u8\n"));
}

#[test]
fn mistakes_are_named_and_placed() {
    for (rule, cause, place) in [
        ("a for T in int (ad ?x 0) => ?x", "did you mean `add`", "ad"),
        ("a for T in unsinged (add ?x 0) => ?x", "did you mean `unsigned`", "unsinged"),
        ("a (add ?x 0) => ?x", "expected `for`", "("),
        ("a for T in int (add ?x) => ?x", "takes 2 operands", "add"),
        ("a for T in int (add ?x 0 => ?x", "the `)` that closes `add`", "=>"),
        ("a for T in int (add ?x 0) ?x", "expected `=>`", "?x"),
        ("a for T in int (add ?x 0) => ?y", "not on the left side", "?y"),
        ("a for T in int (add ?x 0) =>", "found the end of the file", ""),
        ("a for T in int (add ?x 0.5) => ?x", "not a valid i8, in a T=i8", "0.5"),
        ("a for T in int (add ?x 99999999999999999999) => ?x", "below 2^64", "99999999999999999999"),
        ("a for T in int (cast ?x) => ?x", "needs its result type", "cast"),
        ("a for T in int (cast:V ?x) => ?x", "`V` is not a scalar type", "cast:V"),
        ("a for T in int (lt ?x 0) => ?x", "the right side is i8, and must be bool", "?x"),
        ("a for T in float (and ?x ?x) => ?x", "`and` cannot take (f16, f16)", "and"),
        ("a for T in int (add ?x ?x:u8) => ?x", "already has another type", "?x:u8"),
        ("a for T in int (add ?x 0) => ?x if ?x", "this guard is i8", "?x"),
        ("a for T in int (add ?x 0) => ?x if (lt T.bits 8)", "rule out every type", "a"),
        ("a for T in int (lt ?x 0) => (never_wraps (add ?x 1))", "belongs in a guard", "never_wraps"),
        ("a for T in int (add ?x 0) => ?x if (never_wraps ?x)", "takes an `add`", "?x"),
        ("a for T in f32 (add ?x 0) => ?x if (never_wraps (add ?x 0))", "about integers", "never_wraps"),
        ("a for T in int (add ?x (not #c)) => ?x", "never matches", "not"),
        ("a for T in int, U in int (add ?x 0) => ?x", "nothing on the left side has type `U`", "U"),
        ("a for T in int (ramp:T ?x 0) => ?x", "an operation on scalars", "ramp:T"),
        ("a for T in u8 (not ?x) => ?x rule a for", "already a rule", "a"),
    ] {
        let text = format!("rules 1 rule {rule}");
        let (message, under_caret) = refusal(&text);
        assert!(message.contains(cause) && under_caret == place, "{rule}: {message} at `{under_caret}`");
    }
    assert!(refusal("").0.contains("starts `rules 1`"));
    assert!(refusal("rules 2").0.contains("version"));
}

#[test]
fn limits_are_stated() {
    assert!(
        refusal(&format!("rules 1 rule a for T in int {}", "(not ".repeat(100_000))).0.contains("at most 64 terms")
    );
    assert!(refusal(&" ".repeat(MAX_FILE_BYTES + 1)).0.contains("1 MiB"));
    let many: String = (0..=MAX_RULES).map(|n| format!("rule r{n} for T in u8 (not ?x) => ?x ")).collect();
    assert!(refusal(&format!("rules 1 {many}")).0.contains("at most 1000 rules"));
}

#[test]
fn no_prefix_of_a_file_panics() {
    (0..VERSION_1.len()).for_each(|length| _ = Rule::parse_all(&VERSION_1[..length]));
}
