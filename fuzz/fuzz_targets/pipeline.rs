//! Every pass and the printer against the interpreter, on the generated kernel that the bytes choose.
#![no_main]

use sylvite::fuzz::{Case, Profile, Tester, Verdict};
use sylvite::passes::Registry;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    let registry = Registry::default();
    let case = Case::from_choices(choices, Profile::Full, &registry);
    // The case is a `.syl` file, ready for `sylvite reduce`.
    assert_eq!(Tester::new(&registry).test(&case).verdict, Verdict::Passed, "\n{case}");
});
