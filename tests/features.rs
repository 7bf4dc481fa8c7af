//! An engine that asks for no default features gets the compiler without the tools' crates.

use std::collections::BTreeSet;
use std::process::Command;

/// Every crate that the compiler itself names. The tools' crates must be optional.
const COMPILER_CRATES: [&str; 10] = [
    "logos",
    "rayon",
    "rustc-hash",
    "serde",
    "smallvec",
    "stacker",
    "strsim",
    "sylvite-ir",
    "sylvite-passes",
    "thiserror",
];

const TOOL_CRATES: [&str; 8] = ["ash", "clap", "dirs", "fastrand", "libloading", "npyz", "serde_json", "tempfile"];

/// The crates that a build of the library needs, as `cargo tree` lists them with these flags.
fn dependencies(flags: &[&str]) -> BTreeSet<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["tree", "--frozen", "--package=sylvite", "--edges=normal,build", "--prefix=none"]);
    let output = cargo.args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let tree = String::from_utf8(output.stdout).unwrap();
    let mut names = BTreeSet::new();
    // The first line is Sylvite itself.
    for line in tree.lines().skip(1) {
        let (name, _version) = line.split_once(' ').unwrap();
        names.insert(name.to_owned());
    }
    names
}

#[test]
fn the_compiler_alone_needs_none_of_the_tools_crates() {
    let with_tools = dependencies(&[]);
    let compiler_alone = dependencies(&["--no-default-features"]);
    for name in TOOL_CRATES {
        assert!(with_tools.contains(name), "the tools no longer use `{name}`");
        assert!(!compiler_alone.contains(name), "the compiler depends on `{name}`");
    }
}

#[test]
fn a_new_crate_for_the_tools_is_optional() {
    let direct = dependencies(&["--no-default-features", "--depth=1"]);
    assert_eq!(Vec::from_iter(direct), COMPILER_CRATES);
}
