//! Seeing the passes: dumps, diffs, statistics, and the help around them.

mod support;

use std::fs;

use serde_json::Value;
use support::{Folder, repository};

const HALVE: &str = "syl 1\nkernel halve(data: buffer<u8>) {\n  for x in threads.x(4)\n  data[x] = data[x] / 2\n}\n";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("k.syl", HALVE);
    folder
}

#[test]
fn compiling_any_dump_gives_the_same_hlsl() {
    for (app, level) in [("stereo_match", "-O2"), ("requantize", "-O2"), ("demosaic", "-O0")] {
        let (folder, file) = (Folder::new(), repository(&format!("tests/corpus/apps.{app}.stmt")));
        let expected = folder.succeeds(&["compile", &file, level, "--dump-dir", "dumps"]).output;
        let kernel = fs::read_dir(folder.path("dumps")).unwrap().next().unwrap().unwrap().path();
        let dumps: Vec<_> = fs::read_dir(kernel).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(dumps.len() > 15);
        for dump in dumps {
            assert_eq!(folder.succeeds(&["compile", dump.to_str().unwrap(), level]).output, expected, "{dump:?}");
        }
    }
}

#[test]
fn a_stopped_module_resumes_only_with_the_same_options() {
    let (folder, file) = (Folder::new(), repository("tests/corpus/apps.summed_area.stmt"));
    folder.succeeds(&["compile", &file, "--stop-after", "simplify:2", "-o", "stopped.syl"]);
    let resumed = folder.succeeds(&["compile", "stopped.syl", "--stats"]);
    assert_eq!(resumed.output, folder.succeeds(&["compile", &file]).output);
    assert!(!resumed.errors.contains("scalarize"));
    let again = folder.succeeds(&["compile", "stopped.syl", "--stats", "--may-alias"]).errors;
    assert!(again.contains("scalarize") && again.contains("other options"), "{again}");
    assert!(folder.fails(&["compile", &file, "--stop-after", "simplify", "-O0"]).contains("0 time(s)"));
}

#[test]
fn printing_shows_the_named_passes() {
    let printed =
        folder().succeeds(&["opt", "k.syl", "--print-before", "powers-of-two", "--print-after", "views", "-O0"]).errors;
    let headings: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(" pass ")).collect();
    assert!(
        matches!(headings[..], [("After", first), ("Before", second)] if first.ends_with("views") && second.ends_with("two"))
    );
}

#[test]
fn changes_are_a_diff_in_colour_unless_that_is_off() {
    let arguments = ["opt", "k.syl", "--passes", "bools,powers-of-two", "--print-changed"];
    let plain = folder().succeeds(&arguments).errors;
    assert!(plain.contains("\n-  data[x] = v0 / 2\n+  data[x] = v0 >> 1\n") && !plain.contains("bools"), "{plain}");
    let is_coloured = |variables: &[&str]| {
        let folder = folder();
        folder
            .command(&arguments)
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stderr
            .contains(&0x1b)
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]) && !is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn statistics_have_counts_rules_and_times() {
    let report = |flag| serde_json::from_str::<Value>(&folder().succeeds(&["opt", "k.syl", flag]).errors).unwrap();
    let (stats, times) = (report("--stats=json"), report("--time-passes=json"));
    let simplify = stats["passes"].as_array().unwrap().iter().find(|row| row["pass"] == "simplify").unwrap();
    assert_eq!((&simplify["operations_before"], &simplify["counters"]["stopped: saturated"]), (&3.into(), &1.into()));
    assert!(simplify.get("microseconds").is_none() && times["kernels"][0]["passes"][0]["microseconds"].is_u64());
}

#[test]
fn json_is_never_mixed_with_warnings() {
    let (folder, warned_of) = (folder(), repository("tests/corpus/apps.bilateral.stmt"));
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let to_output = folder.succeeds(&["compile", &warned_of, "--stats=json", "-o", "k.hlsl"]);
    assert!(to_output.errors.contains("warning") && parse(&to_output.output)["passes"].is_array());

    folder.succeeds(&["compile", &warned_of, "--stats=json", "--stats-file", "stats.json"]);
    assert_eq!(folder.read("stats.json"), to_output.output);

    let beside_hlsl = folder.succeeds(&["compile", &warned_of, "--stats=json"]);
    assert_eq!(beside_hlsl.output, folder.read("k.hlsl"));
    assert!(parse(&beside_hlsl.errors)["warnings"][0].as_str().unwrap().contains("warning"));
}

#[test]
fn slips_get_suggestions() {
    for flag in ["--passes", "--disable-pass", "--print-after", "--print-before", "--stop-after"] {
        assert!(folder().fails(&["opt", "k.syl", flag, "euclidd"]).contains("did you mean `euclid`"), "{flag}");
    }
    assert!(folder().fails(&["opt", "k.syl", "--kernel", "halv"]).contains("did you mean `halve`"));
    let misspelt = folder().run(&["opt", "k.syl", "--print-chnged"]);
    assert!(misspelt.status == Some(2) && misspelt.errors.contains("--print-changed"));
}

#[test]
fn an_impossible_order_names_the_missing_pass() {
    assert!(folder().fails(&["opt", "k.syl", "--passes", "narrow-ints"]).contains("run `views` first"));
    assert!(folder().fails(&["compile", "k.syl", "--disable-pass", "narrow-ints"]).contains("8-bit integers"));
    // Widened first, these arrays could no longer be packed to fit.
    for ty in ["u8", "u16"] {
        let text =
            format!("syl 1 kernel k(out: buffer<i32>, n: i32) {{ shared a: {ty}[8200] a[n] = 1 out[0] = i32(a[0]) }}");
        let errors = folder().run_with_input(&["opt", "-", "--passes", "narrow-ints"], &text).errors;
        assert!(errors.contains("run `shared-words` first"), "{errors}");
    }
}

#[test]
fn every_subcommand_has_examples() {
    let folder = Folder::new();
    let help = folder.succeeds(&["--help"]).output;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let subcommands: Vec<&str> = listed.filter(|name| *name != "help").collect();
    assert!(subcommands.len() > 8);
    for name in subcommands {
        let help = folder.succeeds(&[name, "--help"]).output;
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("sylvite {name}"))),
            "{help}"
        );
    }
}

#[test]
fn the_page_of_passes_is_current() {
    let folder = Folder::new();
    let generated = folder.succeeds(&["passes", "--markdown"]).output;
    assert!(folder.read(repository("docs/passes.md")) == generated, "run `sylvite passes --markdown > docs/passes.md`");
}

#[test]
fn the_manual_lists_every_operation() {
    let page = Folder::new().read(repository("docs/ir.md"));
    for op in sylvite::ir::Op::ALL {
        assert!(page.contains(&format!("`{op}{}`", if op.needs_type() { "<T>" } else { "" })), "{op}");
    }
}
