//! The text format: what it accepts, what it refuses, and that it round-trips.

use quickcheck::{Gen, QuickCheck};
use sylvite_ir::{Builder, Const, Kernel, Memory, Place, Scalar, Size, Space, limits, parse, print};

const EVERY_FORM: &str = include_str!("version-1.syl");

fn round_trips(kernels: &[Kernel]) -> bool {
    parse(&print(kernels)).is_ok_and(|reread| reread == kernels)
}

#[test]
fn version_1_reads_back_unchanged() {
    let kernels = parse(EVERY_FORM).unwrap();
    assert_eq!(print(&kernels), EVERY_FORM);
    assert!(round_trips(&kernels));
}

#[test]
fn files_as_editors_save_them_mean_the_same() {
    let messy = format!("\u{feff}// A comment.\n\n{}", EVERY_FORM.replace("  ", "\t")).replace('\n', " \r\n\r\n");
    assert_eq!(parse(&messy).unwrap(), parse(EVERY_FORM).unwrap());
}

#[test]
fn any_constant_and_any_name_round_trip() {
    fn holds(ty: u8, bits: u64, name: String) -> bool {
        let ty = Scalar::ALL[usize::from(ty) % Scalar::ALL.len()];
        let b = Builder::new(&name);
        let out = b.add_memory(Memory::new(&name, Space::Buffer, ty, Size::Unknown));
        let place = Place::new(out, b.int(Scalar::I32, 0));
        let constant = b.constant(Const::from_bits(ty, bits));
        b.store(place.clone(), constant);
        b.store(place.clone(), b.load(place, ty).named(name).max(constant));
        round_trips(&[b.finish().unwrap()])
    }
    QuickCheck::new().rng(Gen::from_size_and_seed(8, 1)).tests(5000).quickcheck(holds as fn(_, _, _) -> _);
}

#[test]
fn exchanges_and_do_loops_read_back_and_reserve_no_name() {
    let text = "syl 1 kernel k(do: buffer<u8>, exchange: buffer<f32>, while: u8) {
        let last = do with guess = 0u8 {
          let seen = atomic compare_exchange(do[0], guess, guess * while)
          yield seen, seen != guess
        }
        do { yield atomic exchange(exchange[0], 1.5) != atomic exchange[1] }
        do[1] = last
    }";
    assert!(round_trips(&parse(text).unwrap()));
}

#[test]
fn shorthand_means_the_long_form() {
    let kernel = |body: &str| parse(&format!("syl 1 kernel k(a: buffer<u8>, x: u8, y: u8) {{ {body} }}")).unwrap();
    assert_eq!(kernel("a[0] = a[1] + 2 * x"), kernel("let v0 = a[1]  a[0] = add(v0, mul(2u8, x))"));
    assert_eq!(kernel("a[0] = u8(x > y && x >= 0x10)"), kernel("a[0] = cast<u8>((y < x) & (16 <= x))"));
    assert_eq!(kernel("a[0] = -x - y - 1"), kernel("a[0] = ((0 - x) - y) - 1"));
}

#[test]
fn mistakes_are_named_and_placed() {
    for (body, cause, culprit) in [
        ("a[0] = x +", "expected a value", "}"),
        ("a[0] = x + 300", "not a valid u8", "300"),
        ("a[0] = x + n", "`add` cannot take (u8, i32)", "x + n"),
        ("a[0] = n", "stores i32 where u8 is expected", "a[0] = n"),
        ("a[x] = x", "index must be i32", "a[x] = x"),
        ("a[0] = maxx(x, x)", "did you mean `max`", "maxx"),
        ("if n < 1 { let v = a[0] } a[0] = v", "`v` is not defined", "v"),
        ("if n { }", "must be bool", "if n"),
        ("let r = if n < 1 { yield x }", "expected 1 yielded value", "if n < 1"),
        ("private p: u8[n] p[0] = x", "dynamic size", "private p: u8[n]"),
        ("for t in threads.x(4) shared s: u8[t] s[0] = x", "scalar arguments alone", "shared s: u8[t]"),
        ("for w in threads.w(2)", "fourth GPU dimension", "threads.w"),
        ("a[0] = shuffle(broadcast<u8x2>(x), 2)", "from 0 to 1", "shuffle(broadcast<u8x2>(x), 2)"),
        ("do { }", "whether to go round again", "do"),
        ("let r = do with c = x { yield c, c }", "must be bool", "do"),
        ("atomic compare_exchange(a[0], n, x)", "expected value must be u8", "atomic compare_exchange(a[0], n, x)"),
        ("atomic a[0] with o { yield a[1] }", "no statements", "atomic a[0] with o { yield a[1] }"),
    ] {
        let text = format!("syl 1 kernel k(a: buffer<u8>, x: u8, n: i32) {{ {body} }}");
        let error = parse(&text).unwrap_err();
        assert!(error.to_string().contains(cause), "{body}: {error}");
        assert_eq!(&text[error.span.range().unwrap()], culprit);
    }
    assert!(parse("syl 2").unwrap_err().to_string().contains("upgrade"));
}

#[test]
fn nesting_is_limited_and_length_is_not() {
    let kernel = |body: String| parse(&format!("syl 1 kernel k(a: buffer<i32>, x: i32) {{ {body} }}"));
    let nested = |ifs: usize, calls: usize| {
        let value = format!("{}x{}", "max(x, ".repeat(calls), ")".repeat(calls));
        kernel(format!("{} a[0] = {value} {}", "if x < 1 {".repeat(ifs), "}".repeat(ifs)))
    };
    assert!(round_trips(&nested(limits::MAX_NESTING, limits::MAX_NESTING).unwrap()));
    for (ifs, calls) in [(100_000, 1), (1, 100_000)] {
        assert!(nested(ifs, calls).unwrap_err().message.contains("more than 128 deep"));
    }
    assert!(round_trips(&kernel(format!("a[0] = x{}", " * x".repeat(20_000))).unwrap()));
}
