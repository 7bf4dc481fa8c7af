//! The last lowerings: what dumps show of them, what the HLSL looks like, and what real devices make of them.

mod support;

use support::{Folder, repository};

const ACCUMULATE: &str = "syl 1 kernel k(total: buffer<f32>) {
    for x in threads.x(4)
    atomic add(total[0], tanh(f32(x) * 0.25))
}";

/// The standard passes of release 0.1.0, in order.
const FIRST_RELEASE: &str = "--passes=scalarize,predicates,atomics,byte-arrays,intrinsics,float-ops,zero-init,unroll,\
    promote-arrays,simplify,dead-code,barriers,fuse-loops,reuse-loads,accumulators,promote-arrays,carry-loads,batch-loops,\
    interior-first,delay-stores,lazy-selects,stage-loads,merge-arms,merge-loads,merge-arms,merge-loads,views,shared-words,\
    half-floats,bools,narrow-ints,powers-of-two,euclid,demanded-bits,wide-division,wide-conversions,wide-ints,simplify,\
    dead-code,double-results,swaps,signed-bits,overflows,opposed-comparisons";

fn folder_with(text: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.syl", text);
    folder
}

#[test]
fn lowered_ir_holds_the_float_atomic_and_tanh_and_runs() {
    let folder = folder_with(ACCUMULATE);
    folder.succeeds(&["opt", "k.syl", "--verify-each", "-o", "lowered.syl"]);
    let lowered = folder.read("lowered.syl");
    assert!(!lowered.contains("tanh") && !lowered.contains("atomic add"), "{lowered}");
    assert!(["do with", "atomic exchange(", "exp("].iter().all(|part| lowered.contains(part)), "{lowered}");

    let printed = folder.succeeds(&["run", "lowered.syl", "--arg", "total=zeros:1", "--check"]).output;
    let total: f64 = printed.trim_start_matches("total = [").trim_end_matches("]\n").parse().unwrap();
    let exact: f64 = [0.25, 0.5, 0.75].map(f64::tanh).iter().sum();
    assert!((total - exact).abs() < 2e-6 * exact, "{total} is not {exact}");
    folder.succeeds(&["equiv", "k.syl", "lowered.syl", "--no-proof"]);
}

#[test]
fn equiv_still_tells_one_lowered_function_from_another() {
    let folder = folder_with("syl 1 kernel k(data: buffer<f32>) { for x in threads.x(8) data[x] = tanh(data[x]) }");
    folder.write("other.syl", folder.read("k.syl").replace("tanh", "atan"));
    folder.succeeds(&["opt", "other.syl", "-o", "lowered.syl"]);
    assert!(folder.run(&["equiv", "k.syl", "lowered.syl", "--no-proof"]).output.contains("different"));
}

#[test]
fn a_list_without_the_late_passes_still_gives_hlsl() {
    let folder = folder_with(
        "syl 1 kernel k(src: buffer<f32>, total: buffer<f32>) {
            for x in threads.x(4)
            atomic add(total[0], strict_div(tanh(src[x]), src[x + 1]))
        }",
    );
    for bindings in ["--bindings=halide", "--bindings=native"] {
        let standard = folder.succeeds(&["compile", "k.syl", bindings, "--reflect", "standard.json"]).output;
        let listed = folder.succeeds(&["compile", "k.syl", bindings, "--reflect", "listed.json", FIRST_RELEASE]).output;
        assert_eq!(folder.read("standard.json"), folder.read("listed.json"));
        for part in ["Interlocked", "exp(", "precise"] {
            assert!(standard.contains(part) && listed.contains(part), "{listed}");
        }
    }
    let errors = folder.fails(&["compile", "k.syl", "--disable-pass", "library-functions"]);
    assert!(errors.contains("cannot write float32 library functions"), "{errors}");
}

#[test]
fn word_views_need_native_bindings_and_survive_a_second_compilation() {
    let folder =
        folder_with("syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, n: i32) { out[0] = src[n] - src[n + 1] }");
    folder.succeeds(&["opt", "k.syl", "--bindings=native", "-o", "lowered.syl"]);
    let [direct, resumed] =
        ["k.syl", "lowered.syl"].map(|file| folder.succeeds(&["compile", file, "--bindings=native"]));
    assert!(direct.output.contains(".Load2(") && direct.output == resumed.output, "{}", resumed.output);
    folder.succeeds(&["compile", "lowered.syl", "--bindings=native", "-O1", "--verify-each"]);
    assert!(folder.fails(&["compile", "lowered.syl"]).contains("--bindings native"));
}

/// Each `NAME.syl` in `snapshots/` starts with the flags that give `NAME.hlsl`.
#[test]
fn hlsl_matches_its_snapshots() {
    let folder = Folder::new();
    for name in ["tile", "atomics", "words", "doubles"] {
        let [input, snapshot] = ["syl", "hlsl"].map(|kind| repository(&format!("tests/snapshots/{name}.{kind}")));
        let text = folder.read(&input);
        let flags = text.lines().next().and_then(|line| line.strip_prefix("// flags: ")).unwrap();
        let arguments: Vec<&str> = ["compile", &input].into_iter().chain(flags.split(' ')).collect();
        let hlsl = folder.succeeds(&arguments).output;
        let hint = format!("if this is meant, run `sylvite compile {input} {flags} -o {snapshot}` and read the diff");
        assert_eq!(hlsl, folder.read(&snapshot).replace('\r', ""), "{hint}");
    }
}

#[test]
fn the_checker_reports_a_launch_that_breaks_an_assumption() {
    let folder = folder_with(
        "syl 1 kernel k(src: buffer<i32>, out: buffer<i32>, n: i32 aligned(4, 1)) {
            for block in blocks.x(?) for x in threads.x(?) for y in threads.y(?)
            out[0] = src[1] + n
        }",
    );
    let run = |flags: &str| {
        let defaults = "run k.syl --check --arg src=zeros:2 --arg out=zeros:2 --arg n=5";
        folder.run(&defaults.split(' ').chain(flags.split(' ')).collect::<Vec<_>>())
    };
    assert_eq!(run("--blocks 65535 --threads 1,1 --out out=a.npy").status, Some(0));
    for (flags, cause) in [
        ("--blocks 65536 --threads 1,1", "65536 blocks"),
        ("--blocks 1 --threads 1025,1024", "1049600 threads"),
        ("--blocks 1 --threads 1,1 --arg n=6", "aligned(4, 1)"),
        ("--blocks 1 --threads 1,1 --arg src=a.npy --arg out=./a.npy", "--may-alias"),
    ] {
        let outcome = run(flags);
        assert!(outcome.status == Some(1) && outcome.errors.contains(cause), "{flags}: {}", outcome.errors);
    }
    assert_eq!(run("--blocks 1 --threads 32,32 --arg src=a.npy --arg out=./a.npy --may-alias").status, Some(0));
}

#[test]
fn a_float_lerp_scales_a_word_as_halide_does_without_doubles() {
    // Around the ends of each range in which the weight rounds in a different way, ties included.
    let folder = folder_with(
        "syl 1 kernel k(out: buffer<f32>) {
            for x in threads.x(1024) for range in blocks.x(8)
            let weight = mux(range, 0u32, 0xfffe00, 0x1fffe00, 0x3fffe00, 0x7ffffe00, 0xfffff400, 0xfffff800, 0xfffffc00)
            out[range * 1024 + x] = lerp(0.0, 1.0, weight + u32(x))
        }",
    );
    folder.succeeds(&["opt", "k.syl", "-o", "lowered.syl"]);
    assert!(!folder.read("lowered.syl").contains("f64"));
    let [before, after] =
        ["k.syl", "lowered.syl"].map(|file| folder.succeeds(&["run", file, "--arg", "out=zeros:8192"]));
    assert!(before.output == after.output);
}

/// A kernel in which each block does `atomic` on three shared elements of type `ty`. Its last wave is not full.
fn in_shared_memory(ty: &str, length: &str, start: &str, atomic: &str) -> String {
    let bits = if ty.ends_with("64") { "reinterpret<u64>(s[j])" } else { "u64(s[j])" };
    format!(
        "syl 1 kernel k(out: buffer<u32>, n: i32) {{
            for b in blocks.x(4) for x in threads.x(61)
            shared s: {ty}[{length}]
            if x < 3 {{ s[x] = {start} }}
            barrier(shared)
            let hash = u64(x + b * 64 + n) * 0x9e3779b97f4a7c15
            let i = x % 3
            {atomic}
            barrier(shared)
            for j in range(0, select(x == 60, n, 0)) {{
              let bits = {bits}
              out[b * 6 + j * 2] = u32(bits)
              out[b * 6 + j * 2 + 1] = u32(bits >> 32)
            }}
        }}"
    )
}

/// A kernel in which 16 blocks do `atomic` on 24 elements of type `ty`, which start as zero.
fn in_a_buffer(ty: &str, atomic: &str) -> String {
    // A general update of a float waits for other threads. Mesa's software device ends any loop after 65,535
    // iterations, which is too soon if the system has paused the block that is waited for. So there is only one.
    let (blocks, threads) = if ty.starts_with('f') { (1, 1021) } else { (16, 61) };
    format!(
        "syl 1 kernel k(out: buffer<{ty}>, n: i32) {{
            for b in blocks.x({blocks}) for x in threads.x({threads})
            let hash = u64(x + b * 64 + n) * 0x9e3779b97f4a7c15
            let i = (x / 3 + b) % 24
            {atomic}
        }}"
    )
}

/// Kernels whose results do not depend on the order of the threads, each with the flags that it needs.
fn contended_atomics() -> Vec<(String, &'static str)> {
    const NATIVE: &str = "--bindings=native";
    const WIDE: &str = "--target=hlsl_sm60";
    // A sum, in a form that no pass takes for one.
    let count_up = "atomic out[i] with old { yield select(old < 1000.0, old + 1.0, 0.0) }";
    vec![
        (in_shared_memory("u64", "3", "0xffffffff", "atomic add(s[i], hash)"), ""),
        (in_shared_memory("i64", "3", "0", "atomic add(s[i], i64(i32(hash)))"), ""),
        (in_shared_memory("u64", "3", "7", "atomic xor(s[i], hash)"), ""),
        (in_shared_memory("i64", "3", "0", "atomic min(s[i], i64(hash) >> 29)"), ""),
        (in_shared_memory("u64", "3", "0", "atomic max(s[i], hash >> 30)"), ""),
        (in_shared_memory("u64", "n", "1", "atomic mul(s[i], hash | 1)"), ""),
        (in_shared_memory("f64", "3", "0.5", "atomic add(s[i], f64(i32(hash)))"), ""),
        (in_shared_memory("i8", "3", "0", "atomic min(s[i], i8(hash >> 56))"), ""),
        (in_shared_memory("u16", "n", "9", "atomic add(s[i], u16(hash >> 40))"), ""),
        (in_a_buffer("u8", "atomic add(out[i], u8(hash >> 56))"), NATIVE),
        (in_a_buffer("i16", "if i < 21 { atomic max(out[i], i16(hash >> 48)) } else { out[i] = -3 }"), NATIVE),
        (in_a_buffer("f32", count_up), ""),
        (in_a_buffer("f32", count_up), WIDE),
        (in_a_buffer("i64", "atomic add(out[i], i64(hash))"), WIDE),
        (in_a_buffer("u64", "atomic or(out[i], 1u64 << hash)"), WIDE),
        (in_a_buffer("f64", "atomic add(out[i], f64(i32(hash)))"), WIDE),
    ]
}

fn run_atomics(folder: &Folder, file: &str, flags: &[&str]) -> String {
    let flags = flags.iter().copied().filter(|flag| !flag.is_empty());
    let arguments: Vec<&str> =
        ["run", file, "--arg", "out=zeros:24", "--arg", "n=3"].into_iter().chain(flags).collect();
    folder.succeeds(&arguments).output
}

#[test]
fn lowered_atomics_keep_their_results() {
    for (kernel, flag) in contended_atomics() {
        let folder = folder_with(&kernel);
        let expected = run_atomics(&folder, "k.syl", &["--check"]);
        for flags in [&[flag][..], &["--target=hlsl_sm66", "--bindings=native"]] {
            let flags: Vec<&str> = flags.iter().copied().filter(|flag| !flag.is_empty()).collect();
            folder.succeeds(&[&["opt", "k.syl", "-o", "lowered.syl"], &flags[..]].concat());
            assert_eq!(run_atomics(&folder, "lowered.syl", &["--check"]), expected, "{flags:?} {kernel}");
        }
    }
}

/// The interpreter runs one thread at a time, so only a device makes a thread wait or try again.
#[test]
#[ignore = "needs FXC, DXC and Vulkan"]
fn lowered_atomics_keep_their_results_under_contention() {
    for (kernel, flag) in contended_atomics() {
        let folder = folder_with(&kernel);
        let expected = run_atomics(&folder, "k.syl", &[]);
        assert_eq!(run_atomics(&folder, "k.syl", &[flag, "--on=vulkan"]), expected, "Vulkan: {kernel}");
        if !flag.starts_with("--target") {
            assert_eq!(run_atomics(&folder, "k.syl", &[flag, "--on=direct3d"]), expected, "FXC: {kernel}");
        }
    }
}

#[test]
fn atomics_that_direct3d_cannot_do_are_refused() {
    for (ty, atomic, cause) in [
        ("u64", "atomic max(out[i], hash)", "both words"),
        ("u64", "atomic add(out[i], hash) atomic xor(out[i], hash)", "both words"),
        ("u64", "atomic out[i] with old { yield hash }", "both words"),
        ("u16", "atomic add(out[i], 1)", "no atomics"),
    ] {
        let errors = folder_with(&in_a_buffer(ty, atomic)).fails(&["compile", "k.syl", "--target=hlsl_sm66"]);
        assert!(errors.contains(cause) && errors.contains("native bindings"), "{errors}");
    }
}
