//! The rule parser, and the round trip through the listing.
#![no_main]

use sylvite::passes::rules::{FORMAT_VERSION, Rule};

fn list(rules: &[Rule]) -> String {
    rules.iter().fold(format!("rules {FORMAT_VERSION}\n"), |text, rule| format!("{text}{rule}\n"))
}

libfuzzer_sys::fuzz_target!(|text: &str| match Rule::parse_all(text) {
    Ok(rules) => {
        let listed = list(&rules);
        assert_eq!(list(&Rule::parse_all(&listed).expect("listed rules parse")), listed);
    }
    Err(error) => sylvite_fuzz::check_error(&error, text),
});
