//! The two promises to the users of release 0.1.0: their programs keep working, and their files open whole.
//!
//! Everything in `0.1.0/` was written by that release, through the script `record`, and never changes.

/// Uses every public item as the release declares it. A break in the API is an error here.
#[allow(unused, irrefutable_let_patterns, clippy::all, reason = "generated code, which only has to compile")]
#[rustfmt::skip]
#[path = "0.1.0/api.rs"]
mod api;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Folder, repository};
use sylvite::ir::{self, Kernel};
use sylvite::passes::{Context, Feature, Pass, pass};
use sylvite::reflect::Reflection;

fn stored(name: &str) -> String {
    repository(&format!("tests/release/0.1.0/{name}"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// The files of a stored folder, in order. There are at least two.
fn stored_files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(stored(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() > 1, "{folder}");
    files.sort();
    files
}

#[test]
fn the_macro_for_passes_takes_the_same_terms() {
    pass! {
        /// Does nothing.
        pub struct Idle = "idle", run, after: [Vectors], removes: [], introduces: [Division], only_for: [Division],
    }
    fn run(kernel: &Kernel, _: &mut Context) -> ir::Result<Kernel> {
        Ok(kernel.clone())
    }
    assert!(Idle.name() == "idle" && Idle.contract().after.contains(Feature::Vectors));
}

/// What a subcommand's short help offers: each flag, whether it takes a value, its choices and its arguments.
fn offers(help: &str) -> BTreeSet<String> {
    let mut offers = BTreeSet::new();
    let (flags, _examples) = help.split_once("\nExample").unwrap();
    for line in flags.lines() {
        if let Some(usage) = line.strip_prefix("Usage: ") {
            // A new argument that is required would show here.
            offers.insert(usage.replace(" [OPTIONS]", "").replace(".exe", ""));
        }
        let Some(row) = line.strip_prefix("  ") else { continue };
        let (syntax, description) = row.trim_start().split_once("  ").unwrap_or((row, ""));
        let value = if syntax.contains(" <") { " VALUE" } else { "" };
        let choices = description.split_once("[possible values: ").map_or("", |(_, list)| list.trim_end_matches(']'));
        for spelling in syntax.split(", ") {
            let name = spelling.split([' ', '[']).find(|word| !word.is_empty()).unwrap();
            offers.insert(format!("{name}{value}"));
            offers.extend(choices.split_terminator(", ").map(|choice| format!("{name}={choice}")));
        }
    }
    offers
}

#[test]
fn every_subcommand_keeps_its_flags() {
    for file in stored_files("help") {
        let subcommand = file.file_stem().unwrap().to_str().unwrap();
        let promised = offers(&read(&file));
        assert!(promised.contains("--help"), "{promised:?}");
        let offered = offers(&Folder::new().succeeds(&[subcommand, "-h"]).output);
        let lost: Vec<_> = promised.difference(&offered).collect();
        assert!(lost.is_empty(), "`sylvite {subcommand}` has lost {lost:?}");
    }
}

#[test]
fn every_pass_keeps_its_name() {
    let names = read(stored("pass-names.txt")).trim().replace('\n', ",");
    assert_eq!(names.split(',').count(), 39);
    let sample = stored("sample.syl");
    Folder::new().succeeds(&["opt", &sample, "--disable-pass", &names, "--print-after", &names, "--passes="]);
}

#[test]
fn the_standard_passes_of_the_release_still_make_hlsl() {
    let last_dump = read(stored_files("dumps").pop().unwrap());
    let (_, names) = last_dump.lines().nth(1).unwrap().split_once("): ").unwrap();
    let arguments = ["compile", &stored("sample.syl"), "--passes", &names.replace(' ', ",")];
    assert!(Folder::new().succeeds(&arguments).output.contains("void assorted("));
}

#[test]
fn the_header_of_the_release_gets_its_answer() {
    let folder = Folder::new();
    folder.write("kernels", read(stored("kernels")));
    folder.succeeds(&["halide-module", ".", "x86-64-windows-d3d12compute"]);
    assert_eq!(folder.read("messages"), "");
    assert!(folder.read("hlsl").contains("void _kernel_blur_s0_y_y_block_id_y("));
}

#[test]
fn ir_text_opens_whole() {
    let text = read(stored("version-1.syl"));
    assert_eq!(ir::print(&ir::parse(&text).unwrap()), text);
}

#[test]
fn every_dump_means_the_same_and_compiles() {
    let folder = Folder::new();
    let expected = read(stored("sample.txt"));
    for dump in stored_files("dumps") {
        let dump = dump.to_str().unwrap();
        folder.succeeds(&["compile", dump]);
        folder.succeeds(&["opt", dump, "-o", "resumed.syl"]);
        for file in [dump, "resumed.syl"] {
            let arguments = ["run", file, "--arg=src=zeros:8", "--arg=out=zeros:8", "--arg=total=zeros:1", "--arg=n=5"];
            assert_eq!(folder.succeeds(&arguments).output, expected, "{dump}");
        }
    }
}

#[test]
fn rule_files_open_whole() {
    let file = stored("built-in.rules");
    assert_eq!(Folder::new().succeeds(&["rules", "--no-built-in-rules", "--rules", &file]).output, read(&file));
}

#[test]
fn reflection_opens_whole() {
    for name in ["reflection.json", "reflection-native.json"] {
        let text = read(stored(name));
        let opened: Reflection = serde_json::from_str(&text).unwrap();
        assert_eq!(serde_json::to_value(opened).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
    }
}

#[test]
fn saved_cases_open_whole_and_find_what_they_found() {
    let folder = Folder::new();
    let mut cases = stored_files("campaign");
    cases.retain(|file| file.extension().unwrap() == "syl");
    assert_eq!(cases.len(), 2);
    for file in cases {
        let text = read(&file);
        let case = sylvite::fuzz::Case::recorded(ir::parse(&text).unwrap().remove(0), &text).unwrap();
        assert!(text.ends_with(&case.to_string()), "{case}");

        let file = file.to_str().unwrap();
        folder.succeeds(&["fuzz", "--replay", file]);
        let cause = text.lines().next().unwrap().strip_prefix("// ").unwrap();
        let replayed = folder.run(&["fuzz", "--replay", file, "--rules", &stored("wrong.rules")]);
        assert!(replayed.status == Some(1) && replayed.output.contains(cause), "{}", replayed.output);
    }
}

#[test]
fn a_campaign_opens_whole_and_resumes() {
    const LEDGER: &str = "interpreter-1-shard-1-of-1.json";
    let folder = Folder::new();
    let text = read(stored(&format!("campaign/{LEDGER}")));
    folder.write(LEDGER, &text);
    let resume = |cases| {
        folder.run(&["fuzz", "--seed", "1", "--cases", cases, "--rules", &stored("wrong.rules"), "--out", "."]).output
    };

    // With nothing left to do, the ledger is read and written again.
    assert!(resume("60").contains("cases: 60 "));
    let before: Value = serde_json::from_str(&text).unwrap();
    let after: Value = serde_json::from_str(&folder.read(LEDGER)).unwrap();
    for key in ["oracle", "seed", "shard", "done", "skipped", "passes", "findings"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert!(resume("62").contains("cases: 62 "));
}
