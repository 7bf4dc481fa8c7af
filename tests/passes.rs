//! The file tests in `passes/`: each paragraph of `PASS.syl` is a kernel, after comments that say what to expect.
//!
//! Every kernel is interpreted before and after each pass, with the checker on. The directives are:
//!
//! - `has: TEXT`, `lacks: TEXT`, `has N: TEXT`: what the result's text holds.
//! - `unchanged`: the pass must leave it alone. Otherwise it must not.
//! - `mends`: the kernel reads memory that nothing wrote, and the result does not.
//! - `first: PASS...`, `with: OPTION...`: passes to run beforehand, and options.
//!
//! Any other comment must be prose: a paragraph that starts with a capital letter and ends with a full stop.

use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;

use sylvite::ir::parse;
use sylvite::passes::{Bindings, Context, Options, Registry, ZeroInit};
use sylvite::validate::Validator;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes");

#[test]
fn every_pass_does_what_its_file_says() {
    let registry = Registry::default();
    for pass in registry.passes() {
        let path = format!("{FOLDER}/{}.syl", pass.name());
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}")).replace('\r', "");
        let cases = text.strip_prefix("syl 1\n\n").unwrap_or_else(|| panic!("{path} must start with `syl 1` alone"));
        for case in cases.split("\n\n") {
            check(&registry, pass.name(), case);
        }
    }
}

#[test]
fn every_file_is_named_after_a_pass() {
    let passes: BTreeSet<String> =
        Registry::default().passes().iter().map(|pass| format!("{}.syl", pass.name())).collect();
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(BTreeSet::from_iter(files), passes);
}

#[test]
fn a_misspelt_directive_is_refused() {
    for comment in ["// hass: x", "//has: x", "// has x", "// has: ", "// has two: x", "// Has: x", "// with: fast"] {
        assert!(Directives::parse(comment).is_err(), "{comment}");
    }
    assert!(Directives::parse("// A remark,\n// on two lines.\nkernel k() {\n  // has 2: x\n}").is_ok());
}

#[derive(Default)]
struct Directives<'c> {
    /// Pieces of text, and how many times the result may hold each.
    occurrences: Vec<(&'c str, RangeInclusive<usize>)>,
    unchanged: bool,
    mends: bool,
    first_passes: Vec<&'c str>,
    options: Options,
}

impl<'c> Directives<'c> {
    /// Fails with the first comment that is neither a directive nor prose.
    fn parse(case: &'c str) -> Result<Directives<'c>, &'c str> {
        let mut directives = Directives::default();
        let mut unfinished_prose = None;
        for line in case.lines() {
            let Some((_, comment)) = line.split_once("//") else { continue };
            let comment = comment.strip_prefix(' ').ok_or(line)?;
            if directives.add(comment).is_some() {
                continue;
            }
            if unfinished_prose.is_none() && !comment.starts_with(char::is_uppercase) {
                return Err(line);
            }
            unfinished_prose = (!comment.ends_with('.')).then_some(line);
        }
        unfinished_prose.map_or(Ok(directives), Err)
    }

    /// `None` if the comment is no directive.
    fn add(&mut self, comment: &'c str) -> Option<()> {
        match comment.split_once(": ") {
            None if comment == "unchanged" => self.unchanged = true,
            None if comment == "mends" => self.mends = true,
            None | Some((_, "")) => return None,
            Some(("has", text)) => self.occurrences.push((text, 1..=usize::MAX)),
            Some(("lacks", text)) => self.occurrences.push((text, 0..=0)),
            Some(("first", passes)) => self.first_passes.extend(passes.split(' ')),
            Some(("with", options)) => {
                for option in options.split(' ') {
                    self.set_option(option)?;
                }
            }
            Some((key, text)) => {
                let count = key.strip_prefix("has ")?.parse().ok()?;
                self.occurrences.push((text, count..=count));
            }
        }
        Some(())
    }

    fn set_option(&mut self, option: &str) -> Option<()> {
        match option {
            "may-alias" => self.options.may_alias = true,
            "native" => self.options.bindings = Bindings::Native,
            "always" => self.options.zero_init = ZeroInit::Always,
            "never" => self.options.zero_init = ZeroInit::Never,
            setting if setting.contains('=') => {
                let (name, value) = setting.split_once('=')?;
                self.options.tuning.set(name, value.parse().ok()?).ok()?;
            }
            model => self.options.shader_model = model.parse().ok()?,
        }
        Some(())
    }
}

fn check(registry: &Registry, pass: &str, case: &str) {
    let directives = Directives::parse(case).unwrap_or_else(|line| panic!("{pass}.syl: `{line}` is no directive"));
    let mut kernels = parse(&format!("syl 1\n{case}")).unwrap_or_else(|error| panic!("{case}\n{error}"));
    assert_eq!(kernels.len(), 1, "each paragraph of {pass}.syl must be one kernel:\n{case}");
    let kernel = kernels.remove(0);

    let validator = Validator::new(&kernel);
    let pipeline = registry.pipeline(directives.first_passes.iter().copied().chain([pass])).unwrap();
    let mut last_pass_changed = false;
    let result = pipeline.run(kernel, &mut Context::new(&directives.options), |step| {
        last_pass_changed = step.changed();
        validator.check(step)
    });
    let result = result.unwrap_or_else(|error| panic!("{case}\n{error}"));

    let text = result.to_string();
    let context = format!("`{pass}` made\n{text}of\n{case}");
    assert_eq!(last_pass_changed, !directives.unchanged, "{context}");
    if directives.mends {
        assert!(validator.caveat().is_some() && Validator::new(&result).caveat().is_none(), "{context}");
    } else if last_pass_changed {
        assert!(validator.input_sets() > 0, "no inputs were found for\n{case}");
    }
    for (wanted, allowed) in directives.occurrences {
        let count = text.matches(wanted).count();
        assert!(allowed.contains(&count), "`{wanted}` occurs {count} times: {context}");
    }
}
