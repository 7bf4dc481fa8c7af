//! `sylvite tune`, and compiling with the file that it writes.

mod support;

use support::{Folder, repository};

const VERSION_1: &str = include_str!("fixtures/tuning-1.json");

fn folder_with_kernels() -> Folder {
    let kernel = |name| {
        format!(
            "kernel {name}(src: buffer<i32>, out: buffer<i32>) {{
               for i in range(0, 64) {{ out[i] = src[i] + src[i] }}
             }}\n"
        )
    };
    let folder = Folder::new();
    folder.write("k.syl", format!("syl 1\n{}", ["copy", "plain", "serial", "other"].map(kernel).concat()));
    folder.write("t.json", VERSION_1);
    folder
}

#[test]
fn each_kernel_gets_its_own_settings() {
    let folder = folder_with_kernels();
    let ir = folder.succeeds(&["opt", "k.syl", "--tuning", "t.json", "--verify-each"]).output;
    let loads: Vec<usize> = ir.split("kernel ").skip(1).map(|kernel| kernel.matches("src[").count()).collect();
    // A batch of four, both loads as they were written, one load, and the default's batch of 32.
    assert_eq!(loads, [4, 2, 1, 32]);
}

#[test]
fn the_banner_changes_with_the_choices_and_not_with_how_the_file_is_saved() {
    let folder = folder_with_kernels();
    let compile = |text: String| {
        folder.write("t.json", text);
        folder.succeeds(&["compile", "k.syl", "--tuning", "t.json"]).output
    };
    let hlsl = compile(VERSION_1.into());
    assert!(hlsl.lines().next().unwrap().contains("--tuning ("), "{hlsl}");
    assert_eq!(compile(format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n").replace("  ", "\t"))), hlsl);
    assert_ne!(compile(VERSION_1.replace(": 4", ": 2")).lines().next(), hlsl.lines().next());
}

#[test]
fn a_bad_file_is_refused_by_its_cause() {
    let folder = folder_with_kernels();
    for (old, new, cause) in [
        ("\"version\": 1", "\"version\": 2", "of version 1, not 2"),
        ("batch-loops.iterations", "batch-loops.iteration", "no setting called `batch-loops.iteration`"),
        (": 4", ": 400", "must be from 2 to 64"),
        ("\"batch-loops\"", "\"euclid\"", "`euclid` is not a pass that only optimises"),
        ("unoptimised", "slow", "unknown field `slow`"),
    ] {
        folder.write("t.json", VERSION_1.replace(old, new));
        let errors = folder.fails(&["compile", "k.syl", "--tuning", "t.json"]);
        assert!(errors.contains("t.json") && errors.contains(cause), "{errors}");
    }
    folder.write("t.json", VERSION_1);
    folder.fails(&["compile", "k.syl", "--tuning", "t.json", "-o", "t.json"]);
    assert_eq!(folder.read("t.json"), VERSION_1);
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn a_tuned_pipeline_is_no_slower_than_an_unoptimised_one_and_computes_the_same() {
    let folder = Folder::new();
    let pipeline = repository("tests/corpus/apps.summed_area.stmt");
    let arguments = [&pipeline, "--arg=src=zeros:88x136", "--arg=out=zeros:88x136"];
    let report = folder.succeeds(&[&["tune", "-o", "t.json"], &arguments[..]].concat()).errors;
    let rows: Vec<&str> = report.lines().filter(|line| line.contains("_kernel_")).collect();
    assert_eq!(rows.len(), 3, "{report}");
    for row in rows {
        let times: Vec<f64> = row.split_whitespace().take(3).map(|time| time.parse().unwrap()).collect();
        assert!(times[2] <= times[0].min(times[1]), "{row}");
    }
    assert_eq!(folder.read("t.json").matches("_kernel_").count(), 3);
    let run = |more: &[&str]| folder.succeeds(&[&["run"], &arguments[..], more].concat()).output;
    assert_eq!(run(&["--on=vulkan", "--tuning=t.json"]), run(&[]));
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn a_missing_argument_is_named_and_nothing_is_written() {
    let folder = folder_with_kernels();
    let errors = folder.fails(&["tune", "k.syl", "--kernel=copy", "--arg=out=zeros:64", "-o", "new.json"]);
    assert!(errors.contains("`src`"), "{errors}");
    assert!(!folder.path("new.json").exists());
}
