//! `sylvite compile`: its diagnostics, its files and its reflection.

mod support;

use serde_json::{Value, json};
use support::{Folder, repository};
use sylvite::reflect::Reflection;

const SCALE: &str = "syl 1\nkernel scale(src: buffer<u8>, out: buffer<f32>, gain: f32) {\n  for x in threads.x(64)\n  out[x] = f32(src[x]) * gain\n}\n";

#[test]
fn each_subcommand_has_the_description_that_the_list_gives() {
    let folder = Folder::new();
    let list = folder.succeeds(&["--help"]).output;
    let rows =
        list.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.starts_with("  help"));
    let rows: Vec<_> = rows.map(|row| row.trim().split_once(' ').unwrap()).collect();
    assert!(rows.len() > 10, "{list}");
    for (name, description) in rows {
        assert_eq!(folder.succeeds(&[name, "--help"]).output.lines().next(), Some(description.trim()));
    }
}

#[test]
fn bad_input_gets_a_placed_diagnostic_and_no_output() {
    let syl = |params: &str, line: &str| {
        ("k.syl", format!("syl 1\nkernel k(out: buffer<i32>, n: i32) {{\n{line}\n}}").replace("n: i32", params))
    };
    let plain = |line: &str| syl("n: i32", line);
    let stmt = |line: &str| {
        ("k.stmt", format!("gpu_block (f.block_id_x, 0, 1) {{\ngpu_thread (.thread_id_x, 0, 8) {{\n{line}\n}}\n}}"))
    };
    let buffers: Vec<String> = (0..16).map(|number| format!("b{number}: buffer<i32>")).collect();
    for ((file, text), line, cause) in [
        (plain("out[0] = 1 +* 2"), 3, "expected"),
        (plain("out[0] = f32(n)"), 3, "type error"),
        (plain("for w in threads.w(2)"), 3, "fourth GPU dimension"),
        (plain("private a: i32[n] a[0] = 1 out[0] = a[0]"), 3, "dynamic size"),
        (plain("for x in threads.x(0)"), 3, "at least 1"),
        (plain("for x in threads.x(2048) for y in threads.y(1024)"), 2, "more than 1048576 threads"),
        (plain("for b in blocks.x(65536)"), 3, "65535 blocks"),
        (plain("shared a: i32[8193] a[n] = 1 out[0] = a[0]"), 3, "32772 bytes"),
        (syl("bytes: buffer<u8>", "atomic add(bytes[0], 1)"), 3, "no atomics"),
        (syl("n: i64", "out[0] = i32(n)"), 2, "64-bit scalar"),
        (syl("n: f16", "out[0] = i32(n)"), 2, "f16 scalar"),
        (syl(&buffers.join(", "), "out[0] = 1"), 2, "17th buffer"),
        (stmt("parallel (i, 0, 4) {\nout[i] = 1\n}"), 3, "parallel"),
        (stmt("gpu_lane (i, 0, 4) {\ngpu_thread (j, 0, 2) {\n}\n}"), 3, "gpu_threads"),
        (("k.stmt", "for (x, 0, 4) {\nout[x] = 1\n}".into()), 1, "conceptual_stmt"),
    ] {
        let folder = Folder::new();
        folder.write(file, &text);
        let errors = folder.fails(&["compile", file, "--halide-version", "21", "-o", "k.hlsl", "--reflect", "k.json"]);
        assert!([&format!("{file}:{line}:"), "^", cause].iter().all(|part| errors.contains(part)), "{text}\n{errors}");
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1, "{text}");
    }
}

#[test]
fn files_as_editors_save_them_give_the_same_hlsl() {
    let folder = Folder::new();
    for clean in [SCALE.into(), folder.read(repository("tests/corpus/apps.box_blur.stmt"))] {
        let saved = format!("\u{feff}\r\n{}\r\n", clean.replace("\n ", "\n\t").replace('\n', " \r\n\r\n"));
        let [expected, found] = [clean, saved].map(|text| folder.run_with_input(&["compile", "-"], &text));
        assert!(expected.output.contains("numthreads"));
        assert_eq!(expected.output, found.output, "{}", found.errors);
    }
}

#[test]
fn names_stay_names() {
    let text = "syl 1 kernel k(`out */ #error\\u{a}`: buffer<i32>, float4: i32, `a.b`: i32, a_b: i32, k: i32) {
        `out */ #error\\u{a}`[k] = float4 + `a.b` * a_b }";
    let hlsl = Folder::new().run_with_input(&["compile", "-"], text).output;
    assert!(hlsl.contains("args.float4_ + args.a_b * args.a_b_1") && hlsl.contains("[args.k_1]"), "{hlsl}");
    assert!(!hlsl.contains('#'), "{hlsl}");
}

#[test]
fn the_target_decides_what_is_emulated() {
    let text =
        "syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = i32(i16(n) * i16(n)) + i32((i64(n) * i64(n)) >> 40) }";
    let compile = |target| Folder::new().run_with_input(&["compile", "-", "--target", target], text).output;
    let has = |hlsl: String| {
        [hlsl.starts_with("#define HALIDE_D3D12_SM"), hlsl.contains("int64_t"), hlsl.contains("int16_t")]
    };
    assert_eq!(has(compile("x86-64-windows-d3d12compute")), [false, false, false]);
    assert_eq!(has(compile("hlsl_sm60")), [true, true, false]);
    assert_eq!(has(compile("hlsl_sm62")), [true, true, true]);
}

fn reflect(text: &str, options: &[&str]) -> Value {
    let outcome =
        Folder::new().run_with_input(&[&["compile", "-", "-o", "k.hlsl", "--reflect", "-"], options].concat(), text);
    serde_json::from_str(&outcome.output).unwrap_or_else(|_| panic!("{}", outcome.errors))
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn reflection_follows_the_runtime() {
    let text = "syl 1 kernel k(unused: buffer<i8>, out: buffer<f16>, small: u8, wide: i64, flag: bool) {
        for x in threads.x(8) for y in threads.y(?)
        shared tile: u16[10]
        tile[x] = u16(wide) barrier(shared) out[x] = f16(tile[y]) }";
    let kernel = &reflect(text, &["--target", "hlsl_sm60"])["kernels"][0];
    assert_eq!((&kernel["threads"], &kernel["shared_bytes"]), (&json!([8, null, 1]), &json!(40)));
    assert_eq!(column(&kernel["buffers"], "register"), json!(["u0", "u1"]));
    assert_eq!(column(&kernel["buffers"], "format"), json!(["R8_SINT", "R16_FLOAT"]));
    assert_eq!(column(&kernel["constants"], "offset"), json!([0, 8, 16]));
}

#[test]
fn native_bindings_give_words_a_structured_view_that_takes_any_atomic() {
    let text = "syl 1 kernel k(src: buffer<f32>, total: buffer<f32>, out: buffer<f32>) {
        for x in threads.x(8)
        atomic total[0] with old { yield old * 0.5 + f32(x) }
        out[x] = src[x] }";
    let buffers = &reflect(text, &["--bindings", "native"])["kernels"][0]["buffers"];
    assert_eq!(column(buffers, "view"), json!(["structured", "structured", "structured"]));
}

#[test]
fn native_bindings_fill_constant_buffers_smallest_first() {
    let text = "syl 1 kernel k(large: buffer<f32>[16000], src: buffer<f32>[64], taps: buffer<f32>[400], out: buffer<f32>, n: i32) {
        for x in threads.x(8)
        out[x] = large[n] * src[x] * taps[n] }";
    let buffers = &reflect(text, &["--bindings", "native"])["kernels"][0]["buffers"];
    assert_eq!(column(buffers, "register"), json!(["t0", "t1", "b1", "u0"]));
    let buffers = &reflect(text, &["--bindings", "native", "--may-alias"])["kernels"][0]["buffers"];
    assert_eq!(column(buffers, "register"), json!(["u0", "u1", "u2", "u3"]));
}

#[test]
fn reflection_of_version_1_opens_whole() {
    let stored = include_str!("fixtures/reflection-1.json");
    let opened: Reflection = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_value(opened).unwrap(), serde_json::from_str::<Value>(stored).unwrap());
}

#[test]
fn halide_is_never_handed_code_that_its_runtime_cannot_run() {
    assert!(Folder::new().fails(&["halide", "--stop-after=euclid", "--", "true"]).contains("--save-ir"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    for arguments in
        [&["compile", &repository("tests/corpus/apps.sobel.stmt")][..], &["passes"], &["completions", "bash"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = folder.command(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{arguments:?}");
    }
}
