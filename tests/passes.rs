//! The file tests in `passes/`: each paragraph of `PASS.syl` is a kernel, after comments that say what to expect.
//!
//! Every kernel is interpreted before and after each pass, with the checker on. The comments are:
//!
//! - `has: TEXT`, `lacks: TEXT`, `has N: TEXT`: what the result's text holds.
//! - `unchanged`: the pass must leave it alone. Otherwise it must not.
//! - `mends`: the kernel reads memory that nothing wrote, and the result does not.
//! - `first: PASS...`, `with: OPTION...`: passes to run beforehand, and options.

use std::fs;

use sylvite::ir::parse;
use sylvite::passes::{Context, Options, Registry, ZeroInit};
use sylvite::validate::Validator;

#[test]
fn every_pass_does_what_its_file_says() {
    let registry = Registry::default();
    for pass in registry.passes() {
        let path = format!("{}/tests/passes/{}.syl", env!("CARGO_MANIFEST_DIR"), pass.name());
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}")).replace('\r', "");
        let cases: Vec<&str> = text.split("\n\n").skip(1).collect();
        assert!(!cases.is_empty(), "{path} has no cases");
        cases.into_iter().for_each(|case| check(&registry, pass.name(), case));
    }
}

fn check(registry: &Registry, pass: &str, case: &str) {
    let comments: Vec<(&str, &str)> = case
        .lines()
        .map_while(|line| line.strip_prefix("// "))
        .map(|it| it.split_once(": ").unwrap_or((it, "")))
        .collect();
    let words = |key| comments.iter().filter(move |comment| comment.0 == key).flat_map(|comment| comment.1.split(' '));
    let says = |key| words(key).next().is_some();
    let mut options = Options::default();
    for option in words("with") {
        match option {
            "may-alias" => options.may_alias = true,
            "always" => options.zero_init = ZeroInit::Always,
            "never" => options.zero_init = ZeroInit::Never,
            model => options.shader_model = model.parse().unwrap(),
        }
    }

    let kernel = parse(&format!("syl 1\n{case}")).unwrap_or_else(|error| panic!("{case}\n{error}")).remove(0);
    let (validator, mut changed) = (Validator::new(&kernel), false);
    let pipeline = registry.pipeline(words("first").chain([pass])).unwrap();
    let result = pipeline.run(kernel, &mut Context::new(&options), |step| {
        changed = step.changed();
        validator.check(step)
    });
    let result = result.unwrap_or_else(|error| panic!("{case}\n{error}"));
    let (text, context) = (result.to_string(), format!("`{pass}` made\n{result}of\n{case}"));
    assert_eq!(changed, !says("unchanged"), "{context}");
    if says("mends") {
        assert!(validator.input_sets() == 0 && Validator::new(&result).input_sets() > 0, "{context}");
    } else if changed {
        assert!(validator.input_sets() > 0, "no inputs were found for\n{case}");
    }
    for (key, wanted) in comments {
        let count = text.matches(wanted).count();
        match key.split_once(' ') {
            None if key == "has" => assert!(count > 0, "no `{wanted}`: {context}"),
            None if key == "lacks" => assert_eq!(count, 0, "`{wanted}`: {context}"),
            Some(("has", times)) => assert_eq!(count.to_string(), times, "`{wanted}`: {context}"),
            _ => {}
        }
    }
}
