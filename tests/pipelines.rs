//! Whole pipelines: their descriptions, and `sylvite run` on them. `tests/yardstick/described.py` has real ones.

mod support;

use serde_json::Value;
use support::{Folder, repository};
use sylvite::ir::{Const, Scalar};
use sylvite::reflect::{Formula, Reflection};

/// A loop over strips, each with an allocation. A negative `gain` reverses them, and otherwise the CPU copies them.
const STRIPS: &str = include_str!("fixtures/strips.stmt");

fn folder_with(statement: &str) -> Folder {
    let folder = Folder::new();
    folder.write("p.stmt", statement);
    folder.write("fill.syl", "syl 1 kernel k(src: buffer<i32>) { for x in threads.x(6) src[x] = 10 * (x + 1) }");
    folder.succeeds(&["run", "fill.syl", "--arg=src=zeros:6", "--out=src=src.npy"]);
    folder
}

fn run_command<'w>(more: &[&'w str]) -> Vec<&'w str> {
    [&["run", "p.stmt", "--arg=src=src.npy", "--arg=width=2"], more].concat()
}

fn strips_are_right(flags: &[&str]) {
    let folder = folder_with(STRIPS);
    let run = |more: &[&str]| folder.succeeds(&run_command(&[flags, more].concat())).output;
    assert_eq!(run(&["--arg=out=zeros:6", "--arg=gain=-1.5"]), "out = [60, 30, 120, 90, 180, 150]\n");
    assert_eq!(run(&["--arg=out=zeros:4", "--arg=gain=1", "--arg=src.min.0=-1"]), "out = [20, 30, 41, 51]\n");
}

#[test]
fn a_pipeline_runs_its_loops_branches_and_cpu_stages() {
    strips_are_right(&["--check"]);
}

#[test]
#[ignore = "needs FXC, DXC and Vulkan"]
fn a_pipeline_runs_on_devices() {
    strips_are_right(&["--on=vulkan"]);
    strips_are_right(&["--on=direct3d", "--bindings=native"]);
}

#[test]
fn loops_of_the_main_branch_end_with_their_last_value() {
    let statement = "for (r, 1, n) {\n gpu_block<D3D12Compute> (out.block_id_x, 0, n) {\n \
                     out[out.block_id_x] = (int32)out[out.block_id_x] + r\n }\n}";
    let folder = folder_with(statement);
    let run = |version| folder.succeeds(&["run", "p.stmt", "--arg=out=zeros:5", "--arg=n=3", version]).output;
    assert_eq!(run("--halide-version=main"), "out = [6, 6, 6, 6, 0]\n");
    assert_eq!(run("--halide-version=21"), "out = [6, 6, 6, 0, 0]\n");
}

#[test]
fn mistakes_in_a_pipelines_arguments_are_named() {
    let folder = folder_with(STRIPS);
    for (more, cause) in [
        (&["--arg=out=zeros:8", "--arg=gain=1"][..], "last accessed 7, first held 0, last held 5"),
        (&["--arg=out=zeros:6"], "needs `gain` (f32)"),
        (&["--arg=out=zeros:6", "--arg=gian=1"], "did you mean `gain`"),
        (&["--arg=out=zeros:6", "--arg=gain=x"], "`gain`: `x` is not a valid f32"),
        (&["--arg=out=zeros:6", "--arg=gain=1", "--arg=src=zeros:2x3"], "`src` has 1 dimensions, and was given 2"),
        (&["--arg=out=zeros:6", "--arg=gain=1", "--out=part=part.npy"], "`part` is not a buffer argument"),
    ] {
        let errors = folder.fails(&run_command(more));
        assert!(errors.contains(cause), "{errors}");
    }
}

#[test]
fn host_code_that_cannot_be_described_is_refused() {
    let nested = format!("{}{STRIPS}{}", "if (width > 0) {\n".repeat(60), "}\n".repeat(60));
    for (statement, cause) in [
        (format!("let t1 = halide_buffer_copy(src.buffer, out.buffer)\n{STRIPS}"), "a call of `halide_buffer_copy`"),
        (format!("let t1 = my_stage(3)\n{STRIPS}"), "cannot call `my_stage`"),
        (format!("halide_print(\"x\")\n{STRIPS}"), "a call of `halide_print`"),
        (STRIPS.replace("- src.min.0", "- src[ramp(0, 1, 2)]"), "arithmetic on vectors"),
        (nested, "nest more than"),
    ] {
        let folder = folder_with(&statement);
        let errors = folder.fails(&["compile", "p.stmt", "--reflect=p.json", "--reflect-version=2"]);
        assert!(errors.contains(cause) && errors.contains("p.stmt:"), "{errors}");
        folder.succeeds(&["compile", "p.stmt", "--reflect=p.json"]);
    }
}

#[test]
fn one_kernel_still_runs_on_the_hosts_temporaries() {
    let statement = "let t1 = n*2\ngpu_block<D3D12Compute> (out.block_id_x, 0, 2) {\n out[out.block_id_x] = t1\n}";
    let folder = folder_with(statement);
    let run =
        |argument| folder.succeeds(&["run", "p.stmt", "--halide-version=21", "--arg=out=zeros:2", argument]).output;
    assert_eq!(run("--arg=t1=5"), "out = [5, 5]\n");
    assert_eq!(run("--arg=n=5"), "out = [10, 10]\n");
}

#[test]
fn reflection_of_version_2_opens_whole_and_is_what_is_written() {
    let stored = include_str!("fixtures/reflection-2.json");
    let opened: Reflection = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_value(&opened).unwrap(), serde_json::from_str::<Value>(stored).unwrap());

    let (_, described) = sylvite::halide::import_pipeline(STRIPS, None).unwrap();
    assert_eq!((opened.version, opened.pipeline), (2, Some(described)));
    assert!(!stored.contains("unused"));
}

#[test]
fn every_description_of_the_corpus_reads_back_and_launches_every_kernel() {
    for file in std::fs::read_dir(repository("tests/corpus")).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let (imported, pipeline) = sylvite::halide::import_pipeline(&text, None).unwrap();
        let json = serde_json::to_string(&pipeline).unwrap();
        assert_eq!(pipeline, serde_json::from_str(&json).unwrap());
        assert_eq!(json.matches(r#""step":"launch""#).count(), imported.kernels.len());
    }
}

#[test]
fn only_a_pipelines_own_scalars_are_its_arguments() {
    let statement = "gpu_block<D3D12Compute> (out.block_id_x, 0, blocks) {
        let sum = vector_reduce(Add, ramp(first, 1, 4))
        out[out.block_id_x] = sum
    }";
    let (_, pipeline) = sylvite::halide::import_pipeline(statement, "21".parse().ok()).unwrap();
    assert_eq!(Vec::from_iter(pipeline.scalars.keys()), ["blocks", "first"]);
}

#[test]
fn damaged_host_code_gives_a_description_or_a_placed_error() {
    let heap = include_str!("corpus/semantics.heap_in_kernel.stmt");
    let mut random = fastrand::Rng::with_seed(1);
    for original in [STRIPS, heap].repeat(200) {
        let words: Vec<&str> = original.split_inclusive([' ', '(', ')', ',']).collect();
        let mut damaged = words.clone();
        damaged[random.usize(..words.len())] = words[random.usize(..words.len())];
        let text = damaged.concat();
        if let Err(error) = sylvite::halide::import_pipeline(&text, "21".parse().ok()) {
            assert!(error.span.range().is_some_and(|range| text.get(range).is_some()), "{error}\n{text}");
        }
    }
}

#[test]
fn a_formula_that_is_wrong_is_an_error() {
    let evaluate = |json| serde_json::from_str::<Formula>(json).unwrap().evaluate(&|_| None);
    assert_eq!(evaluate(r#"{"op": "div", "type": "i32", "operands": [-7, 2]}"#), Ok(Const::int(Scalar::I32, -4)));
    for json in [
        r#""n""#,
        r#"{"op": "div", "type": "i32", "operands": []}"#,
        r#"{"op": "div", "type": "f32", "operands": [1, 2]}"#,
        r#"{"op": "ramp", "type": "i32", "operands": [1, 2]}"#,
        r#"{"type": "u8", "constant": "256"}"#,
    ] {
        assert!(evaluate(json).is_err(), "{json}");
    }
}

#[test]
#[ignore = "needs FXC and DXC"]
fn a_kernel_of_fixed_sizes_compiles_without_its_siblings_macros() {
    let folder = Folder::new();
    folder.write(
        "k.syl",
        r#"syl 1
        kernel fixed(out: buffer<i32>) { for x in threads.x(1024) out[x] = x }
        kernel sized(out: buffer<i32>) { for y in threads.y(8) for x in threads.x("n") out[y * 128 + x] = x }"#,
    );
    folder.succeeds(&["compile", "k.syl", "--disable-pass=fold-threads", "-o", "k.hlsl"]);
    let survivors = |macros: &[&str]| {
        let mut preprocessor = std::process::Command::new("c++");
        let output = preprocessor.args(["-E", "-xc"]).args(macros).arg(folder.path("k.hlsl")).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        ["void fixed(", "void sized(", "__NUM_TREADS"].map(|part| text.contains(part))
    };
    assert_eq!(survivors(&[]), [true, false, false]);
    // These are the counts of `fixed`, with which `sized` would have a group that DXC warns of.
    assert_eq!(survivors(&["-D__NUM_TREADS_X=1024"]), [true, false, false]);
    assert_eq!(survivors(&["-D__NUM_TREADS_X=128"]), [true, true, false]);
    folder.succeeds(&["compile", "k.syl", "--emit=dxbc", "-o", "shaders", "-D", "__NUM_TREADS_X=128"]);
}

#[test]
#[ignore = "needs FXC"]
fn native_bindings_have_wide_buffers_on_every_shader_model() {
    let folder = Folder::new();
    folder.write(
        "k.syl",
        "syl 1 kernel k(out: buffer<i64>, halves: buffer<f64>, total: buffer<u64>) {
           for x in threads.x(2)
           out[x] = (out[x] + i64(x) - 2) * 10000000000
           atomic add(halves[x], f64(x) + 0.1)
           atomic add(halves[2], 0.25)
           atomic add(total[0], 3000000000)
         }",
    );
    let run = ["run", "k.syl", "--on=direct3d", "--arg=out=zeros:2", "--arg=halves=zeros:3", "--arg=total=zeros:1"];
    assert!(folder.fails(&run).contains("64-bit buffer"));
    let output = folder.succeeds(&[&run[..], &["--bindings=native"]].concat()).output;
    assert_eq!(output, "out = [-20000000000, -10000000000]\nhalves = [0.1, 1.1, 0.5]\ntotal = [6000000000]\n");
}
