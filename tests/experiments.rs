//! `sylvite compare` and `sylvite synthesize`.

mod support;

use serde_json::Value;
use support::Folder;

const KERNELS: &str = "syl 1
kernel masks(out: buffer<i32>, n: i32) { out[0] = (n ^ 1) ^ 2  out[1] = ((n | 48) | 3) * n }
kernel plain(out: buffer<i32>, n: i32) { out[0] = n }";

fn folder() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("corpus")).unwrap();
    folder.write("corpus/k.syl", KERNELS);
    folder.write("corpus/notes.txt", "not a kernel");
    folder
}

fn compared(arguments: &[&str]) -> Vec<Value> {
    let output =
        folder().succeeds(&[&["compare", "corpus", "--no-slots", "--format", "json"], arguments].concat()).output;
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(report["version"], 1);
    report["variants"].as_array().unwrap().clone()
}

fn operations(variants: &[Value]) -> Vec<(&str, u64)> {
    variants
        .iter()
        .map(|each| (each["name"].as_str().unwrap(), each["total"]["operations"].as_u64().unwrap()))
        .collect()
}

#[test]
fn a_variant_is_measured_against_the_baseline() {
    let variants = compared(&["--variant", "off=--disable-pass simplify"]);
    assert_eq!(operations(&variants), [("baseline", 6), ("off", 8)]);
    assert_eq!(variants[1]["losses"][0]["kernel"], "masks");
    assert_eq!(
        (variants[1]["wins"].as_array().unwrap().len(), &variants[1]["kernels"][1]["operations"]),
        (0, &1.into())
    );
}

#[test]
fn variants_start_from_the_baseline_and_may_override_it() {
    let variants = compared(&["--baseline", "-O0 --disable-rule or-or", "--variant", "on=-O1"]);
    assert_eq!(operations(&variants), [("baseline", 8), ("on", 7)]);
    assert_eq!(variants[1]["wins"][0]["kernel"], "masks");
}

#[test]
fn ablation_leaves_out_each_rule_that_fires_or_each_optional_pass() {
    assert_eq!(operations(&compared(&["--ablate", "rules"])), [("baseline", 6), ("no-or-or", 7), ("no-xor-xor", 7)]);
    let variants = compared(&["--ablate", "passes", "--repeats", "1"]);
    let totals = operations(&variants);
    assert!(totals.contains(&("no-simplify", 8)) && totals.contains(&("no-unroll", 6)), "{totals:?}");
    assert!(totals.iter().all(|(name, _)| *name != "no-scalarize"));
}

#[test]
fn a_kernel_that_fails_is_left_out_of_both_totals() {
    let folder = folder();
    folder.write("divides.syl", "syl 1 kernel divides(out: buffer<i32>, n: i32) { out[0] = n / 7 }");
    let arguments = ["compare", "corpus", "divides.syl", "--no-slots", "--variant", "broken=--disable-pass euclid"];
    let report: Value =
        serde_json::from_str(&folder.succeeds(&[&arguments[..], &["--format", "json"]].concat()).output).unwrap();
    let broken = &report["variants"][1];
    assert!(broken["kernels"][2]["error"].is_string());
    assert_eq!((&broken["total"]["operations"], &broken["baseline_total"]["operations"]), (&6.into(), &6.into()));
    assert!(folder.succeeds(&arguments).output.contains("leaving out 1 that failed"));
}

#[test]
fn names_stay_text_in_csv() {
    let arguments = ["compare", "corpus", "--no-slots", "--format", "csv", "--variant", "@SUM(1,2)=-O0"];
    let output = folder().succeeds(&arguments).output;
    assert!(output.starts_with("variant,file,kernel,operations,cost,microseconds,slots,error\n"));
    assert!(output.lines().last().unwrap().starts_with("\"'@SUM(1,2)\",,,8,"), "{output}");
}

#[test]
fn mistakes_are_refused_before_any_work() {
    let refusal = |arguments: &[&str]| folder().fails(&[&["compare", "corpus", "--no-slots"], arguments].concat());
    assert!(refusal(&["--variant", "a=--no-such-flag"]).contains("in the flags of `a`: unexpected argument"));
    assert!(refusal(&["--variant", "a=-O0", "--variant", "a=-O1"]).contains("already a variant called `a`"));
    assert!(refusal(&["-o", "corpus/k.syl"]).contains("input"));
    assert!(folder().fails(&["compare", "."]).contains("no `.syl` or `.stmt` file"));
    assert!(folder().fails(&["synthesize", "corpus", "-O0"]).contains("`simplify` does not run"));
}

#[test]
#[ignore = "needs FXC"]
fn slots_come_from_fxc() {
    let folder = folder();
    let report: Value =
        serde_json::from_str(&folder.succeeds(&["compare", "corpus", "--format", "json"]).output).unwrap();
    let slots = |kernel: usize| report["variants"][0]["kernels"][kernel]["slots"].as_u64().unwrap();
    assert!(slots(0) > slots(1) && slots(1) >= 2, "{report}");
}

#[test]
fn a_search_with_no_time_writes_an_empty_rule_file() {
    let folder = folder();
    assert!(folder.succeeds(&["synthesize", "corpus", "--time", "0s", "-o", "found.rules"]).errors.contains("stopped"));
    assert_eq!(folder.succeeds(&["rules", "--no-built-in-rules", "--rules", "found.rules"]).output, "rules 1\n");
}

#[test]
#[cfg(unix)]
#[ignore = "needs Z3"]
fn an_interrupted_search_writes_what_it_has() {
    use std::io::{BufRead, BufReader};
    let folder = folder();
    let mut command = folder.command(&["synthesize", &support::repository("tests/corpus"), "-o", "found.rules"]);
    let mut search = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(search.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().starts_with("searched "));
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", search.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(lines.last().unwrap().starts_with("stopped: ") && search.wait().unwrap().success());
    assert!(folder.read("found.rules").starts_with("rules 1\n"));
}

#[test]
#[ignore = "needs Z3"]
fn synthesis_finds_general_guarded_rules_and_repeats_itself() {
    let folder = folder();
    folder.write(
        "corpus/guarded.syl",
        "syl 1 kernel k(out: buffer<i32>) { for x in threads.x(8) out[x] = (x | 64) & 71 }",
    );
    let search = ["synthesize", "corpus", "--no-built-in-rules", "--seed", "3"];
    let found = folder.succeeds(&search).output;
    assert_eq!(folder.succeeds(&search).output, found);
    folder.write("found.rules", &found);
    folder.succeeds(&["prove", "found.rules"]);

    let explain = |expression| {
        folder
            .succeeds(&["explain", expression, "--var", "y:u16", "--no-built-in-rules", "--rules", "found.rules"])
            .output
    };
    assert!(explain("(y ^ 9) ^ 80").contains("= (xor y 89)"), "{found}");
    assert!(explain("(y | 1) & 65533").contains("no rule"), "{found}");
    assert!(found.contains("\n  if "), "{found}");
    // The built-in rules leave nothing here to find.
    assert!(!folder.succeeds(&["synthesize", "corpus"]).output.contains("\nrule "));
}
