//! `sylvite fuzz` and `sylvite reduce`.

use std::fs;

use serde_json::Value;

use crate::support::{Folder, repository};
use crate::sylvite;

const FALSE_RULE: &str = "rules 1 rule wrong for T in int (min ?x ?y) => ?x";

fn run(folder: &Folder, line: &str) -> (i32, String) {
    sylvite(folder, &line.split(' ').collect::<Vec<_>>())
}

/// A report without its times.
fn counts(report: &str) -> &str {
    &report[report.find("kernels").unwrap()..report.rfind(" in ").unwrap()]
}

#[test]
fn threads_shards_and_interruptions_change_nothing() {
    let at = &Folder::new();
    let (status, whole) = run(at, "fuzz --seed 3 --cases 25 --jobs 2");
    assert_eq!((status, fs::read_dir(at.path(".")).unwrap().count()), (0, 0), "{whole}");
    assert!(whole.contains("cases: 25 ") && whole.contains("findings: 0"), "{whole}");

    run(at, "fuzz --seed 3 --cases 10 --jobs 1 --shard 1/2 --out a");
    assert!(run(at, "fuzz --seed 3 --cases 25 --shard 1/2 --out a").1.contains("resuming after 5 cases"));
    run(at, "fuzz --seed 3 --cases 25 --shard 2/2 --out b");
    assert_eq!(counts(&run(at, "fuzz --report a b").1), counts(&whole));

    let name = "interpreter-3-shard-2-of-2.json";
    fs::copy(at.path("b").join(name), at.path("a").join(name)).unwrap();
    assert_eq!(counts(&run(at, "fuzz --report a").1), counts(&whole));
    assert_eq!(counts(&run(at, "fuzz --report a b").1), counts(&whole));
}

#[test]
fn a_finding_is_reduced_and_its_command_reproduces_it() {
    let at = &Folder::new();
    at.write("my $rules", FALSE_RULE);
    let (status, report) = sylvite(at, &["fuzz", "--fail-fast", "--rules", "my $rules", "--out=-it's; here"]);
    assert!(status == 1 && report.contains("pass `simplify` ") && report.contains("  wrong "), "{report}");

    let command = shlex::split(report.lines().find_map(|line| line.strip_prefix("  $ ")).unwrap()).unwrap();
    let arguments: Vec<&str> = command[1..].iter().map(String::as_str).collect();
    let (status, replayed) = sylvite(at, &arguments);
    assert!(status == 1 && replayed.contains("pass `simplify` "), "{replayed}");

    let file = arguments[arguments.len() - 1];
    assert!(at.read(file).lines().count() < 20);
    assert_eq!(sylvite(at, &["fuzz", "--replay", file]).0, 0);
    assert!(sylvite(at, &["reduce", file]).1.contains("finds nothing wrong"));
    assert_eq!(sylvite(at, &["reduce", file, "--rules", "my $rules"]).0, 0);
    assert_eq!(sylvite(at, &["fuzz", "--report=-it's; here"]).0, 1);
}

#[test]
fn verify_each_names_the_pass() {
    let at = &Folder::new();
    at.write("wrong.rules", FALSE_RULE);
    at.write("k.syl", "syl 1 kernel k(a: buffer<i32>) { a[0] = min(a[1], a[2]) + min(a[3], a[4]) }");
    for command in ["compile", "opt"] {
        assert_eq!(run(at, &format!("{command} k.syl --verify-each")).0, 0);
        let (status, said) = run(at, &format!("{command} k.syl --verify-each --rules wrong.rules"));
        assert!(status == 1 && said.contains("pass `simplify` changes the result") && said.contains("a = "), "{said}");
    }
}

#[test]
fn reduce_keeps_a_command_failing_in_the_same_way() {
    let at = &Folder::new();
    let kernel = "syl 1 kernel k(a: buffer<f64>, b: buffer<i32>, n: i32) {
        for x in threads.x(4)
        if n > 0 { b[x] = b[x] * 3  a[x] = sin(a[x] + 1.0) * 2.0 }
    }";
    at.write("k.syl", kernel);
    let reduce = |matching| {
        let compile =
            [env!("CARGO_BIN_EXE_sylvite"), "compile", "{}", "--target=hlsl_sm60", "--disable-pass=double-functions"];
        sylvite(at, &[&["reduce", "k.syl", "--matching", matching, "--"][..], &compile].concat())
    };
    let (status, reduced) = reduce("float64 library functions");
    assert!(
        status == 0 && reduced.contains("sin(") && !reduced.contains("if ") && !reduced.contains("b:"),
        "{reduced}"
    );
    assert!(reduce("no such words").1.contains("the command does not fail and print `no such words`"));
    assert!(run(at, "reduce k.syl -- no-such-program").1.contains("cannot run no-such-program"));
}

#[test]
fn version_1_folders_are_read_and_resumed() {
    let (at, name) = (&Folder::new(), "interpreter-1-shard-1-of-2.json");
    let fixture = repository("tests/fuzzing/campaign-version-1");
    let (status, report) = sylvite(at, &["fuzz", "--report", &fixture]);
    assert!(status == 1 && report.contains("cases: 20 ") && report.contains("changes the result"), "{report}");
    at.succeeds(&["fuzz", "--replay", &format!("{fixture}/interpreter-1-case-6.syl")]);

    let mut ledger: Value = serde_json::from_str(&at.read(format!("{fixture}/{name}"))).unwrap();
    at.write(name, ledger.to_string());
    assert!(run(at, "fuzz --seed 1 --shard 1/2 --cases 42 --out .").1.contains("cases: 21 "));
    ledger["version"] = 999.into();
    at.write(name, ledger.to_string());
    assert!(run(at, "fuzz --report .").1.contains("upgrade Sylvite"));
}

#[test]
fn version_2_folders_are_read_and_resumed() {
    let (at, name) = (&Folder::new(), "interpreter-1-shard-1-of-1.json");
    at.write(name, at.read(repository(&format!("tests/fuzzing/campaign-version-2/{name}"))));
    let flags = "--seed 1 --out . --target hlsl_sm66 --disable-pass unroll --tune rounds=2";
    assert!(run(at, &format!("fuzz --cases 4 {flags}")).1.contains("resuming after 3 cases"));
    assert!(run(at, "fuzz --seed 1 --out .").1.contains("was started with `--target hlsl_sm66`"));
}

#[test]
fn a_folder_refuses_other_settings_and_overlapping_shards() {
    let at = &Folder::new();
    at.write("wrong.rules", FALSE_RULE);
    at.write("k.syl", "syl 1 kernel k(a: buffer<i32>) { a[0] = min(a[1], 7) + 1 }");
    assert_eq!(run(at, "fuzz --cases 2 --shard 1/2 --out c").0, 0);
    for (flags, words) in [
        ("--shard 1/2 --rules wrong.rules", "the built-in rules alone"),
        ("--shard 2/2 --target hlsl_sm62", "no `--target`"),
        ("--seed 9 --passes scalarize", "no `--passes`"),
        ("--shard 1/2 --disable-pass unroll", "no `--disable-pass`"),
        ("--shard 1/2 --tune rounds=1", "no `--tune`"),
        ("--shard 1/2 --corpus k.syl", "no `--corpus`"),
        ("--shard 2/3", "shard 2/3 overlaps shard 1/2"),
    ] {
        let (status, said) = run(at, &format!("fuzz --cases 2 --out c {flags}"));
        assert!(status == 1 && said.contains(words), "{flags}: {said}");
    }
    assert_eq!(run(at, "fuzz --cases 4 --shard 2/4 --out c").0, 0);

    assert_eq!(run(at, "fuzz --cases 6 --out d").0, 0);
    let report = run(at, "fuzz --report c d").1;
    assert!(report.contains("cases: 6 ") && report.contains("have cases in common"), "{report}");

    let (status, said) = run(at, "fuzz --cases 6 --corpus k.syl --rules wrong.rules --fail-fast --out e");
    assert!(status == 1 && said.contains("pass `simplify` "), "{said}");
    at.write("wrong.rules", FALSE_RULE.replace("=> ?x", "=> ?y"));
    assert!(run(at, "fuzz --corpus k.syl --rules wrong.rules --out e").1.contains("other rules"));
}

#[test]
fn a_finding_keeps_the_settings_of_its_campaign() {
    let at = &Folder::new();
    at.write("wrong.rules", FALSE_RULE);
    let flags = "--passes scalarize,predicates,lanes,simplify --tune rounds=2 --rules wrong.rules";
    let (status, report) = run(at, &format!("fuzz --fail-fast --out c {flags}"));
    assert!(status == 1 && report.contains("\n         0  views\n"), "{report}");
    let file = report.lines().find_map(|line| line.split_once("--replay ")).unwrap().1;
    assert!(at.read(file).contains(r#""passes":["scalarize","predicates","lanes","simplify"],"tuning":{"rounds":2}"#));

    let setup = r#"// setup: {"level":1,"shader_model":66,"tuning":{"rounds":2}}"#;
    let inputs = r#"// inputs: {"blocks":[2,1,1],"threads":[1,1,1],"scalars":{"n":"7"},"buffers":{"a":[[2],"1 2"]}}"#;
    let kernel = "syl 1 kernel k(a: buffer<i32>, n: i32) { for b in blocks.x(?) a[b] = a[b] * n }";
    at.write("k.syl", [kernel, setup, inputs].join("\n"));
    assert!(run(at, "compile k.syl").1.contains(" with -O1 --target hlsl_sm66 --tune rounds=2\n"));
    assert!(run(at, "compile k.syl -O2 --target hlsl_sm60").1.contains(" with -O2 --target hlsl_sm60 --tune"));
    assert_eq!(run(at, "run k.syl --check").1, "a = [7, 14]\n");
    assert_eq!(run(at, "run k.syl --arg n=3").1, "a = [3, 6]\n");
}

/// A stand-in for `fxc` that does something to whatever called it, if the shader has a loop.
#[cfg(unix)]
fn write_faulty_fxc(at: &Folder, deed: &str) {
    use std::os::unix::fs::PermissionsExt;
    at.write(
        "fxc",
        format!("#!/bin/sh\n[ -e kernel.hlsl ] || exit 0\ngrep -q 'for (' kernel.hlsl && {deed}\n: >kernel.dxbc\n"),
    );
    fs::set_permissions(at.path("fxc"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
#[cfg(unix)]
fn a_tool_that_crashes_is_a_finding_and_the_campaign_goes_on() {
    let at = &Folder::new();
    write_faulty_fxc(at, "kill -KILL $PPID");
    let (status, report) = run(at, "fuzz --oracle fxc --fxc ./fxc --cases 12 --out c");
    assert!(status == 1 && report.contains("FXC crashes with signal: 9"), "{report}");
    assert!(report.contains("cases: 12 ") && report.contains("findings: 1"), "{report}");
    let file = report.lines().find_map(|line| line.split_once("--replay ")).unwrap().1;
    assert!(at.read(file).lines().count() < 25, "{}", at.read(file));

    let folder = file.strip_suffix(".syl").unwrap();
    let readme = at.read(format!("{folder}/README.md"));
    assert!(readme.contains("fxc /T cs_5_1 /E fuzzed") && readme.contains("FXC: fxc (SHA-256 "), "{readme}");
    assert!(at.read(format!("{folder}/kernel.hlsl")).contains("for ("));
    assert!(at.path(folder).join("b0.bin").exists());
}

#[test]
#[cfg(unix)]
fn a_tool_that_hangs_is_a_finding() {
    let at = &Folder::new();
    write_faulty_fxc(at, "while kill -0 $PPID; do sleep 1; done");
    at.write("k.syl", "syl 1 kernel k(a: buffer<i32>, n: i32) { for i in range(0, n) { a[i] = 5 } }");
    let (status, said) = run(at, "fuzz --oracle fxc --fxc ./fxc --timeout 1s --replay k.syl --export bugs");
    assert!(status == 1 && said.contains("does not finish"), "{said}");
    assert_eq!(fs::read(at.path("bugs/k/u0-expected.bin")).unwrap()[..4], [5, 0, 0, 0]);
}

#[test]
#[cfg(unix)]
#[ignore = "needs GNU parallel"]
fn shards_under_parallel_resume_after_one_is_killed() {
    use std::process::{Command, Stdio};
    let (at, program) = (&Folder::new(), env!("CARGO_BIN_EXE_sylvite"));
    let shard = "fuzz --seed 2 --jobs 1 --shard 2/3 --out shards --cases 1000000";
    let mut doomed =
        Command::new(program).args(shard.split(' ')).current_dir(at.path(".")).stdout(Stdio::null()).spawn().unwrap();
    let done = || {
        let text = fs::read_to_string(at.path("shards/interpreter-2-shard-2-of-3.json")).ok()?;
        serde_json::from_str::<Value>(&text).unwrap()["done"].as_u64().filter(|&done| done > 0)
    };
    while done().is_none() && doomed.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let second_run = run(at, "fuzz --seed 2 --shard 2/3 --out shards --cases 1");
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    assert!(second_run.0 == 1 && second_run.1.contains("another run is at work"), "{}", second_run.1);

    let cases = 3 * (done().unwrap() + 5);
    let line = format!("seq 3 | parallel \"$0\" fuzz --seed 2 --cases {cases} --jobs 1 --shard {{}}/3 --out shards");
    let output = Command::new("sh").args(["-c", &line, program]).current_dir(at.path(".")).output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("resuming after"));
    let whole = run(at, &format!("fuzz --seed 2 --cases {cases}")).1;
    assert_eq!(counts(&run(at, "fuzz --report shards").1), counts(&whole));
}

#[test]
fn mistakes_are_explained() {
    let at = &Folder::new();
    at.write("interpreter-0-shard-1-of-1.json", "{");
    at.write("k.syl", "syl 1 kernel k(a: buffer<i32>) { a[0] = 1 }\n// inputs: {}");
    at.write("mixed.syl", "syl 1 kernel k(n: i32) { private p: bytes[4] p[n as u16] = 1 }");
    for (line, status, words) in [
        ("fuzz --shard 0/2", 2, "from 1 to N"),
        ("fuzz --time soon", 2, "--time"),
        ("fuzz --out .", 1, "not a campaign's ledger"),
        ("fuzz --out k.syl", 1, "cannot create k.syl"),
        ("fuzz --report nowhere", 1, "cannot read nowhere"),
        ("opt mixed.syl --passes narrow-ints", 1, "run `byte-arrays` first"),
        ("fuzz --oracle fxc --fxc no/such/fxc", 1, "Windows SDK"),
        ("fuzz --replay k.syl", 1, "delete that comment"),
    ] {
        let (actual, said) = run(at, line);
        assert!(actual == status && said.contains(words), "{line}: {said}");
    }
}

#[test]
#[cfg(unix)]
fn reduce_drops_a_thread_axis_and_makes_atomics_plain() {
    let at = &Folder::new();
    let kernel = "syl 1 kernel k(a: buffer<i32>, b: buffer<i32>) {
        for y in threads.y(2) for x in threads.x(4)
        atomic a[x + y * 4] with old { yield old * old + 1 }
        atomic add(b[x], y)
    }";
    at.write("k.syl", kernel);
    let needs = "grep -qF 'threads.x(4)' $0 && grep -q 'a\\[' $0 && grep -q 'b\\[' $0 && exit 1; exit 0";
    let (status, reduced) = sylvite(at, &["reduce", "k.syl", "--", "sh", "-c", needs]);
    assert!(status == 0 && reduced.contains("threads.x(4)"), "{reduced}");
    assert!(!reduced.contains("threads.y(2)") && !reduced.contains("atomic"), "{reduced}");
}
