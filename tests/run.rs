//! `sylvite run`, and with it what real compilers and devices make of the shapes that they are known to get wrong.

mod support;

use npyz::{AutoSerialize, NpyFile, WriterBuilder};
use support::Folder;

fn npy<T: AutoSerialize + Copy>(elements: &[T]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let options = npyz::WriteOptions::new().default_dtype().shape(&[elements.len() as u64]);
    let mut writer = options.writer(&mut bytes).begin_nd().unwrap();
    writer.extend(elements.iter().copied()).unwrap();
    writer.finish().unwrap();
    bytes
}

/// Runs a kernel of `src` and `out`, and returns `out`.
fn results<T: npyz::Deserialize>(kernel: &str, src: &[u8], count: usize, options: &[&str]) -> Vec<T> {
    let (folder, out) = (Folder::new(), format!("out=zeros:{count}"));
    folder.write("k.syl", format!("syl 1 {kernel}"));
    folder.write("src.npy", src);
    folder.succeeds(
        &[&["run", "k.syl", "--arg", "src=src.npy", "--arg", &out, "--out", "out=out.npy"], options].concat(),
    );
    NpyFile::new(&std::fs::read(folder.path("out.npy")).unwrap()[..]).unwrap().into_vec().unwrap()
}

#[test]
fn buffers_go_in_and_out_as_npy() {
    let kernel = "kernel k(src: buffer<i16>, out: buffer<i16>, by: i16) { for x in threads.x(3) out[x] = src[x] / by }";
    assert_eq!(results::<i16>(kernel, &npy(&[7i16, -7, 0]), 3, &["--arg", "by=-2"]), [-3, 4, 0]);
}

#[test]
fn mistakes_in_arguments_are_named() {
    let folder = Folder::new();
    folder.write("k.syl", "syl 1 kernel k(data: buffer<u8>, gain: u8) { data[0] = gain }");
    folder.write("floats.npy", npy(&[1f32]));
    for (arguments, cause) in [
        (["data=floats.npy", "gain=1"], "astype"),
        (["data=zeros:1", "gain=256"], "u8"),
        (["data=zeros:1", "gian=1"], "did you mean `gain`"),
        (["data=zeros:1", "data=zeros:1"], "gain"),
    ] {
        let errors = folder.fails(&["run", "k.syl", "--arg", arguments[0], "--arg", arguments[1]]);
        assert!(errors.contains(cause), "{errors}");
    }
    let errors = folder.fails(&["run", "k.syl", "--arg=data=zeros:1", "--arg=gain=1", "--on=vulkan", "--dxc=./absent"]);
    assert!(errors.contains("DirectXShaderCompiler"), "{errors}");
}

#[test]
fn the_checker_gives_threads_and_lines() {
    for (line, cause) in [
        ("tile[0] = x", "race"),
        ("out[0] = tile[0]", "written"),
        ("out[x + 1] = 1", "out"),
        ("if x == 0 { barrier(shared) }", "barrier"),
    ] {
        let folder = Folder::new();
        folder.write(
            "k.syl",
            format!("syl 1 kernel k(out: buffer<i32>) {{\nfor x in threads.x(2) shared tile: i32[1]\n{line}\n}}"),
        );
        let errors = folder.fails(&["run", "k.syl", "--arg", "out=zeros:2", "--check"]);
        assert!([cause, "thread (", "k.syl:3:"].iter().all(|part| errors.contains(part)), "{errors}");
    }
}

/// Checks expressions of `a` and `b`, for all pairs of the seven elements of `src`, on Halide's runtime's compiler.
fn fxc_agrees(ty: &str, src: &[u8], expressions: &[String]) {
    let mut kernel = format!("kernel k(src: buffer<{ty}>, out: buffer<u32>) {{ for x in threads.x(49)\n");
    for (row, expression) in expressions.iter().enumerate() {
        // No row may look like another to FXC.
        kernel += &format!("let a = src[(x + {row}) % 7] let b = src[(x / 7 + {}) % 7]\n", row / 7);
        kernel += &format!("out[x + {}] = reinterpret<u32>({expression})\n", 49 * row);
    }
    kernel += "}";
    let [expected, found] = ["interpreter", "direct3d"]
        .map(|on| results::<u32>(&kernel, src, 49 * expressions.len(), &["-O0", "--on", on]));
    for (row, expression) in expressions.iter().enumerate() {
        assert_eq!(expected[49 * row..][..49], found[49 * row..][..49], "{expression} on {ty}");
    }
}

#[test]
#[ignore = "needs FXC"]
fn opposed_comparisons_survive_fxc() {
    let tests = ["a < b", "a <= b", "b < a", "b <= a"];
    let shapes = [
        "select((P) & (Q), 3, 9)",
        "select((P) | (Q), 3, 9)",
        "select(P, 3, select(Q, 9, 3))",
        "select(P, select(Q, 9, 3), 3)",
        "select(P, select(Q, 3, 9), 3)",
    ];
    let pairs = tests.iter().flat_map(|p| tests.map(|q| (p, q)));
    let all: Vec<String> = pairs.flat_map(|(p, q)| shapes.map(|shape| shape.replace('P', p).replace('Q', q))).collect();
    fxc_agrees("i32", &npy(&[-1, 0, 3, 4, 5, 6, i32::MIN]), &all);
    let with_constant: Vec<String> = all.iter().map(|expression| expression.replace('b', "5")).collect();
    fxc_agrees("u32", &npy(&[u32::MAX, 0, 3, 4, 5, 6, 7]), &with_constant);
}

#[test]
#[ignore = "needs FXC"]
fn swaps_and_doubles_survive_fxc() {
    let expressions = [
        "select(a < b, abs(a), b) * 4.0 + select(a < b, b, abs(a))",
        "select(a < b, a * -1.0, b) * 4.0 + select(a < b, b, a * -1.0)",
        "f32(strict_sub(strict_add(f64(a), 1073741824.0), strict_add(f64(b), 1073741824.0)))",
        "f32(f64(a) * f64(b))",
        "i32(f64(a) * f64(b))",
        "select(f64(a) * 0.1 < f64(b), 1, 2)",
        "strict_fma(a, b, 0.1)",
        "strict_div(abs(a), abs(b))",
        "strict_div(a * -1.0, b)",
        "atan2(a, b) * 0.0 + 1.0",
    ];
    fxc_agrees("f32", &npy(&[1.5f32, -2.25, 3.0, -7.0, 0.5, 1048577.0, 33333.25]), &expressions.map(String::from));
}

#[test]
#[ignore = "needs FXC"]
fn a_long_scan_gets_through_fxc() {
    let kernel = "kernel k(src: buffer<i32>, out: buffer<i32>) {
        for i in range(1, 4352) { out[i + src[0]] = out[i + src[0] - 1] + out[i + src[0]] + 3 } }";
    assert_eq!(results::<i32>(kernel, &npy(&[1]), 4353, &["--on", "direct3d"])[4352], 3 * 4351);
}

type Function = fn(f64) -> f64;

/// The bounds of `docs/support.md`: a function, its domain, and its relative error.
const ACCURACY: &[(&str, f32, f32, Function, f64)] = &[
    ("asin(a)", -1.0, 1.0, f64::asin, 1e-6),
    ("acos(a)", -1.0, 1.0, f64::acos, 1e-6),
    ("atan(a)", -1e6, 1e6, f64::atan, 1e-6),
    ("atan2(a, -0.75)", -1e3, 1e3, |a| a.atan2(-0.75), 1e-6),
    ("sinh(a)", -89.0, 89.0, f64::sinh, 1e-5),
    ("cosh(a)", -89.0, 89.0, f64::cosh, 1e-5),
    ("tanh(a)", -1e4, 1e4, f64::tanh, 2e-6),
    ("asinh(a)", -1e30, 1e30, f64::asinh, 2e-6),
    ("acosh(a)", 1.0, 1e30, f64::acosh, 2e-6),
    ("atanh(a)", -0.9999, 0.9999, f64::atanh, 2e-6),
    ("pow(a, -3.0)", -1e6, 1e6, |a| a.powi(-3), 1e-5),
];

#[test]
#[ignore = "needs FXC"]
fn library_functions_keep_their_bounds() {
    const SAMPLES: usize = 1024;
    let (mut kernel, mut inputs) =
        (format!("kernel k(src: buffer<f32>, out: buffer<f32>) {{ for x in threads.x({SAMPLES})\n"), Vec::new());
    for (row, &(call, low, high, ..)) in ACCURACY.iter().enumerate() {
        kernel += &format!("let a = src[x + {0}] out[x + {0}] = {call}\n", row * SAMPLES);
        // Half are evenly spaced, and half close in on zero, or on the low end, from both sides.
        inputs.extend((0..SAMPLES).map(|sample| {
            let share = sample as f32 / (SAMPLES - 1) as f32;
            let near = (1e-6f32).powf(1.0 - share) * high.powf(share) * if sample % 4 == 0 { 1.0 } else { -1.0 };
            let near = if low > 0.0 { low + near.abs() } else { near };
            (if sample % 2 == 0 { near } else { low * (1.0 - share) + high * share }).clamp(low, high)
        }));
    }
    let found = results::<f32>(&(kernel + "}"), &npy(&inputs), inputs.len(), &["--on", "direct3d"]);
    for (position, (&input, found)) in inputs.iter().zip(found).enumerate() {
        let (call, _, _, function, bound) = ACCURACY[position / SAMPLES];
        let exact = function(input.into());
        assert!((f64::from(found) - exact).abs() <= bound * exact.abs(), "{call} of {input} is {found}, not {exact}");
    }
}

/// Checks each library function of float64 on a device, against the interpreter's, which are the C library's.
fn double_functions_agree(options: &[&str]) {
    let sizes = [0.0, 5e-324, 1e-310, 1e-9, 0.3, 0.77, 0.999999, 1.0, 1.000001, 2.0, 3.0, 29.5, 710.3, 1e22, 1e300];
    let mut arguments: Vec<f64> = sizes.iter().flat_map(|&size| [size, -size]).collect();
    arguments.extend([f64::INFINITY, f64::NAN]);
    // Shader Model 5.1 has no buffers of doubles, so they travel as words.
    let words: Vec<u32> = arguments.iter().flat_map(|x| [x.to_bits() as u32, (x.to_bits() >> 32) as u32]).collect();
    let count = arguments.len() * arguments.len();

    let unary = "sqrt fast_inverse_sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh";
    let mut calls: Vec<String> = unary.split(' ').map(|name| format!("{name}(a)")).collect();
    calls.extend(["pow(a, b)", "atan2(a, b)", "pow(2.5, b)", "pow(a, -3.0)"].map(String::from));
    for batch in calls.chunks(5) {
        let mut kernel = format!(
            "kernel k(src: buffer<u32>, out: buffer<u32>) {{ for x in threads.x({0}) for y in threads.y({0})
             let a = double_from_words(src[2 * x], src[2 * x + 1])  let b = double_from_words(src[2 * y], src[2 * y + 1])",
            arguments.len()
        );
        for (row, call) in batch.iter().enumerate() {
            kernel += &format!("\nlet r = {call}  let at = 2 * ({} + y * {} + x)", row * count, arguments.len());
            kernel += "  out[at] = low_word(r)  out[at + 1] = high_word(r)";
        }
        kernel += "}";
        let run = |options| results::<u32>(&kernel, &npy(&words), 2 * count * batch.len(), options);
        let (expected, found) = (run(&[]), run(options));
        let double = |words: &[u32]| f64::from_bits(u64::from(words[1]) << 32 | u64::from(words[0]));
        for (position, (expected, found)) in expected.chunks(2).map(double).zip(found.chunks(2).map(double)).enumerate()
        {
            let is_close = expected.to_bits().abs_diff(found.to_bits()) <= 4 || (expected.is_nan() && found.is_nan());
            let (a, b) = (arguments[position % arguments.len()], arguments[position % count / arguments.len()]);
            assert!(is_close, "{} at {a:e}, {b:e} is {found:e}, not {expected:e}", batch[position / count]);
        }
    }
}

#[test]
#[ignore = "needs FXC"]
fn double_functions_survive_fxc() {
    double_functions_agree(&["--on", "direct3d"]);
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn double_functions_survive_dxc() {
    double_functions_agree(&["--on", "vulkan", "--target", "hlsl_sm60"]);
}

#[test]
#[ignore = "needs FXC, DXC and Vulkan"]
fn wide_loads_work_at_every_alignment() {
    let bytes: Vec<u8> = (0..96u8).map(|n| n.wrapping_mul(73) | 1).collect();
    let shorts: Vec<i16> = bytes.iter().map(|&n| i16::from(n).wrapping_mul(-251)).collect();
    let words: Vec<i32> = shorts.iter().map(|&n| i32::from(n) * 60_001).collect();
    for (ty, src) in [("u8", npy(&bytes)), ("i16", npy(&shorts)), ("i32", npy(&words))] {
        // Windows of each length, the first load of each in its middle.
        let rows = [3, 4, 5, 8, 9, 16, 19].into_iter().enumerate().map(|(row, length): (usize, usize)| {
            let taps = (0..length).map(|tap| format!("i32(src[x + {}]) * {}", (tap + 1) % length + row, 2 * tap + 1));
            format!("if x != {row} + 9 {{ out[x + {}] = {} }}\n", 8 * row, taps.collect::<Vec<_>>().join(" + "))
        });
        let kernel = format!(
            "kernel k(src: buffer<{ty}>, out: buffer<i32>) {{ for x in threads.x(8)\n{} }}",
            String::from_iter(rows)
        );
        let options = ["--bindings", "native", "-O0"];
        let hlsl = Folder::new()
            .run_with_input(&[&["compile", "-"], &options[..]].concat(), &format!("syl 1 {kernel}"))
            .output;
        assert!(hlsl.contains(".Load4("), "{hlsl}");
        let [expected, vulkan, direct3d] = ["interpreter", "vulkan", "direct3d"]
            .map(|on| results::<i32>(&kernel, &src, 56, &[&options[..], &["--on", on]].concat()));
        assert_eq!((&expected, &expected), (&vulkan, &direct3d), "{ty}");
    }
}
