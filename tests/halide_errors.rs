//! What the importer refuses or warns of, and that no input brings it down.

use quickcheck::QuickCheck;
use sylvite::halide::{HalideVersion, Imported, import};
use sylvite_ir::{Error, Result};

const REAL: &str = include_str!("halide/predicated_tail.stmt");

fn in_threads(body: &str) -> String {
    format!("gpu_block (f.block_id_x, 0, 1) {{\ngpu_thread (.thread_id_x, 0, 8) {{\n{body}\n}}\n}}")
}

fn import_21(text: &str) -> Result<Imported> {
    import(text, Some(HalideVersion::V21))
}

#[track_caller]
fn assert_reports(text: &str, error: &Error, place: &str, words: &str) {
    assert!(error.to_string().contains(words), "{text}\n{error}");
    assert_eq!(&text[error.span.range().unwrap()], place, "{error}");
}

#[test]
fn errors_give_place_and_cause() {
    let three_deep = "gpu_thread (y, 0, 1) {\ngpu_thread (z, 0, 1) {\ngpu_thread (w, 0, 1) {\n}\n}\n}";
    for (body, place, words) in [
        ("out[0] = (1 + ]", "]", "expected an expression"),
        ("out[0] = 1 2", "2", "the end of the line"),
        ("out[0] = 1 + 2.5f", "1 + 2.5f", "are int32 and float32"),
        ("out[0] = (uint8)256", "(uint8)256", "does not fit"),
        ("out[1.5f] = 1", "1.5f", "an index must be int32"),
        ("out[0] = 1\nout[1] = 1.5f", "out[1] = 1.5f", "holds int32"),
        ("out[ramp(0, 1, 4)] = 1", "out[ramp(0, 1, 4)] = 1", "4 index"),
        ("if (1) {\n}", "1", "must be uint1"),
        ("out[0] = int32(in[0])", "in[0]", "annotate it"),
        ("out[0] = extract_element(ramp(0, 1, 2), 2)", "extract_element(ramp(0, 1, 2), 2)", "lane 2"),
        ("parallel (i, 0, 4) {\n}", "parallel (i, 0, 4)", "parallel CPU loop"),
        (three_deep, "gpu_thread (w, 0, 1)", "fourth thread dimension"),
        ("gpu_lane (l, 0, 4) {\ngpu_thread (t, 0, 2) {\n}\n}", "gpu_lane (l, 0, 4)", "inside all the thread loops"),
        ("allocate t[int32 * n]", "allocate t[int32 * n]", "dynamic size"),
        ("atomic (f, f.mutex) {\n}", "atomic (f, f.mutex)", "rfactor"),
        ("atomic (f) {\nf[0] = (int32)g[(int32)f[0]]\n}", "f[0] = (int32)g[(int32)f[0]]", "update of `f` uses"),
        ("atomic (f) {\nif ((int32)f[0] < 9) {\nf[0] = 9\n}\n}", "f[0] = 9", "in an index or a condition"),
        ("out[0] = signed_integer_overflow(0)", "signed_integer_overflow(0)", "wider type"),
        ("out[0] = return_second(halide_print(\"x\"), 1)", "halide_print(\"x\")", "cannot print"),
        ("out[0] = popcont(1)", "popcont(1)", "did you mean `popcount`"),
        ("gpu_thread_barrier(n)", "gpu_thread_barrier(n)", "constant mask"),
    ] {
        let text = in_threads(body);
        assert_reports(&text, &import_21(&text).unwrap_err(), place, words);
    }
}

#[test]
fn a_statement_without_kernels_names_the_right_output() {
    let compiled = "module name=f\nlet r = halide_d3d12compute_initialize_kernels(s, \"\\ odd\n hlsl\", 3)";
    for text in ["", "for (x, 0, 4) {\nf[x] = x\n}", compiled] {
        assert!(import(text, None).unwrap_err().to_string().contains("conceptual_stmt"), "{text}");
    }
}

#[test]
fn the_version_is_never_guessed() {
    for (body, place) in [("out[0] = 1", "gpu_block (f.block_id_x, 0, 1)"), ("out[0] = (uint8)1 + 2_u8", "2_u8")] {
        let text = in_threads(body);
        assert_reports(&text, &import(&text, None).unwrap_err(), place, "--halide-version");
    }
}

#[test]
fn each_warning_is_given_once() {
    let body = "assert(n < 1, 0)\nout[0] = require(n < 2, 0.003922f, 0) + 0.100000f\nprefetch((void *)out, 0, 1, 1)";
    let text = in_threads(body);
    let warnings = import_21(&text).unwrap().warnings;
    assert_eq!(warnings.len(), 2);
    assert_reports(&text, &warnings[0], "assert(n < 1, 0)", "dropped");
    assert_reports(&text, &warnings[1], "0.003922f", "sylvite halide");
    assert_eq!(import_21(&in_threads("out[0] = 0.500000f")).unwrap().warnings, []);

    let many: Vec<_> = (0..17).map(|n| format!("s{n}")).collect();
    let warnings = import_21(&in_threads(&format!("out[0] = {}", many.join(" + ")))).unwrap().warnings;
    assert!(warnings[0].message.contains("order"));
}

#[test]
fn depth_is_limited_but_never_overflows_the_stack() {
    for (depth, fits) in [(4_000, true), (100_000, false)] {
        let wrap =
            |open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(depth), close.repeat(depth));
        for text in [
            in_threads(&format!("out[0] = {}", wrap("(n + ", "n", ")"))),
            in_threads(&format!("out[0] = {}", wrap("n + ", "n", ""))),
            in_threads(&format!("out[0] = {}", wrap("(let n = (n + 1) in ", "n", ")"))),
            in_threads(&wrap("produce f {\n", "out[0] = 1\n", "}\n")),
            wrap("if (n < 1) {\n} else ", &format!("{{\n{}\n}}", in_threads("out[0] = 1")), ""),
        ] {
            match import_21(&text) {
                Ok(_) => assert!(fits),
                Err(error) => assert!(!fits && error.message.contains("nested"), "{error}"),
            }
        }
    }
    let branches = in_threads(&format!("{}{}", "if (n < 1) {\n".repeat(4_000), "}\n".repeat(4_000)));
    assert!(import_21(&branches).unwrap_err().message.contains("nest"));
}

#[test]
fn long_inputs_are_read() {
    let lets: String = (0..20_000).map(|n| format!("let t{} = t{n}*t{n}\n", n + 1)).collect();
    let kernel = "gpu_block (f.block_id_x, 0, t20000) {\nout[0] = t20000\n}\n";
    assert_eq!(import_21(&format!("{lets}{}", kernel.repeat(2_000))).unwrap().kernels.len(), 2_000);
    assert!(import_21(&in_threads(&format!("{lets}out[0] = t20000"))).unwrap().kernels[0].values().len() > 20_000);
}

#[test]
fn damaged_text_gives_kernels_or_a_placed_error() {
    fn holds(from: usize, length: u8, to: usize, cut: u8) -> bool {
        let (from, to) = (from % REAL.len(), REAL.len() - 1 - to % (REAL.len() / 2));
        let piece = &REAL[from..(from + usize::from(length % 16)).min(REAL.len())];
        let text = [&REAL[..to], piece, &REAL[(to + usize::from(cut % 16)).min(REAL.len())..]].concat();
        import_21(&text)
            .map_or_else(|error| error.span.range().is_some_and(|range| text.get(range).is_some()), |_| true)
    }
    QuickCheck::new().tests(300).quickcheck(holds as fn(usize, u8, usize, u8) -> bool);
}
