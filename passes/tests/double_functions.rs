//! The formulas for the functions of float64, on the interpreter, against the C library.
//!
//! `SYLVITE_SAMPLES` sets how many random arguments each gets. With `--nocapture`, the largest errors are printed.

use std::f64::consts::{FRAC_PI_2, LN_2};

use sylvite_ir::interp::{self, Dispatch};
use sylvite_ir::parse;
use sylvite_passes::{Context, Options, Registry};

/// The bound of `docs/support.md`, in units in the last place.
const MAX_ERROR: u64 = 4;

/// Rust has formulas of its own for these three, which are less exact than C's.
#[allow(unsafe_code, reason = "the foreign interface to the C library")]
mod c {
    unsafe extern "C" {
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
    }
}

/// Runs what the pass makes of a call on `a` and perhaps `b`, at each pair of arguments.
fn evaluate(call: &str, points: &[[f64; 2]]) -> Vec<f64> {
    let count = points.len();
    let text = format!(
        "syl 1 kernel k(src: buffer<f64>, out: buffer<f64>) {{
           for i in range(0, {count}) {{ let a = src[2 * i]  let b = src[2 * i + 1]  out[i] = {call} }} }}"
    );
    let pipeline = Registry::default().pipeline(["double-functions"]).unwrap();
    let kernel = parse(&text).unwrap().remove(0);
    let kernel = pipeline.run(kernel, &mut Context::new(&Options::default()), |_| Ok(())).unwrap();
    assert!(!kernel.to_string().contains(call), "{kernel}");

    let mut dispatch =
        Dispatch::of(&kernel).with_buffer("src", points.as_flattened()).with_buffer("out", &vec![0f64; count]);
    interp::run(&kernel, &mut dispatch).unwrap();
    dispatch.buffer("out")
}

/// How many doubles apart two are. A NaN, an infinity and the sign of a zero must be just as expected.
fn distance(found: f64, expected: f64) -> u64 {
    if found.is_nan() && expected.is_nan() {
        return 0;
    }
    let is_same_kind = found.is_finite() == expected.is_finite() && found.is_nan() == expected.is_nan();
    if is_same_kind { found.to_bits().abs_diff(expected.to_bits()) } else { u64::MAX }
}

fn check(call: &str, function: impl Fn(f64, f64) -> f64, points: &[[f64; 2]], max_error: u64) {
    let mut worst = 0;
    for (&[a, b], found) in points.iter().zip(evaluate(call, points)) {
        let expected = function(a, b);
        let error = distance(found, expected);
        assert!(error <= max_error, "{call} at {a:e}, {b:e} is {found:e}, which is {error} units from {expected:e}");
        worst = worst.max(error);
    }
    println!("{call}: at most {worst} units, on {} arguments", points.len());
}

/// A seeded stream of numbers, by Marsaglia's xorshift.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    /// Evenly spread between `-size` and `size`, with all of its digits random.
    fn up_to(&mut self, size: f64) -> f64 {
        self.bits() as i64 as f64 / 2f64.powi(63) * size
    }

    /// Any double, or one of the sorts at which some function is hard.
    fn argument(&mut self) -> f64 {
        let tiny = self.up_to(1.0) * (-60.0 * self.up_to(1.0).abs()).exp2();
        match self.bits() % 10 {
            0 => f64::from_bits(self.bits()),
            1 => f64::from_bits(self.bits() >> 12),
            2 => tiny,
            3 => (1.0 + tiny).copysign(self.up_to(1.0)),
            4 => self.up_to(760.0),
            5 => self.up_to(1e6).round() * FRAC_PI_2,
            6 => self.up_to(4.0),
            7 => self.up_to(40.0).exp2(),
            _ => self.up_to(1.0),
        }
    }
}

fn sample_count() -> usize {
    std::env::var("SYLVITE_SAMPLES").map_or(5_000, |count| count.parse().unwrap())
}

/// Both signs of the special values, of each place where a formula changes, and of their neighbours.
fn edges() -> Vec<f64> {
    let mut sizes = vec![0.0, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    sizes.extend([0.3125, 0.5, 0.75, 0.78125, 1.0, 2f64.sqrt(), 2.0, 3.0, LN_2 / 2.0, FRAC_PI_2, 1024.0]);
    sizes.extend([709.78, 710.47, 710.48, 745.1, 745.2]);
    sizes.extend([28, 52, 53, 64, 512].map(|exponent| 2f64.powi(exponent)));
    let mut edges = Vec::new();
    for size in sizes {
        for near in [size.next_down(), size, size.next_up()] {
            edges.extend([near, -near]);
        }
    }
    edges
}

fn check_unary(name: &str, function: fn(f64) -> f64, max_error: u64) {
    let mut random = Random(0x5eed_5eed_5eed_5eed);
    let mut arguments = edges();
    // Each exponent reads another part of the table of 2/π.
    arguments.extend((0..2047).map(|exponent| f64::from_bits(exponent << 52 | random.bits() >> 12)));
    arguments.extend((0..sample_count()).map(|_| random.argument()));
    let points: Vec<[f64; 2]> = arguments.into_iter().map(|argument| [argument, 0.0]).collect();
    check(&format!("{name}(a)"), |a, _| function(a), &points, max_error);
}

fn pairs(random: &mut Random) -> Vec<[f64; 2]> {
    let mut points = Vec::new();
    for a in edges() {
        points.extend(edges().into_iter().map(|b| [a, b]));
    }
    points.extend((0..sample_count()).map(|_| [random.argument(), random.argument()]));
    points
}

#[test]
fn roots_are_correctly_rounded() {
    check_unary("sqrt", f64::sqrt, 0);
    check_unary("fast_inverse_sqrt", |x| 1.0 / x.sqrt(), 0);
}

#[test]
fn exponentials_keep_the_bound() {
    check_unary("exp", f64::exp, MAX_ERROR);
    check_unary("sinh", f64::sinh, MAX_ERROR);
    check_unary("cosh", f64::cosh, MAX_ERROR);
    check_unary("tanh", f64::tanh, MAX_ERROR);
}

#[test]
fn logarithms_keep_the_bound() {
    check_unary("log", f64::ln, MAX_ERROR);
    check_unary("asinh", |x| c::asinh(x), MAX_ERROR);
    check_unary("acosh", |x| c::acosh(x), MAX_ERROR);
    check_unary("atanh", |x| c::atanh(x), MAX_ERROR);
}

#[test]
fn trigonometric_functions_keep_the_bound() {
    check_unary("sin", f64::sin, MAX_ERROR);
    check_unary("cos", f64::cos, MAX_ERROR);
    check_unary("tan", f64::tan, MAX_ERROR);
}

/// glibc is 8 units off here, so the expected value comes from rational arithmetic with 1,500 bits of π.
#[test]
fn the_double_nearest_to_a_multiple_of_half_pi_keeps_its_digits() {
    check("cos(a)", |_, _| -4.687165924254628e-19, &[[6381956970095103.0 * 2f64.powi(797), 0.0]], 1);
}

#[test]
fn inverse_trigonometric_functions_keep_the_bound() {
    check_unary("asin", f64::asin, MAX_ERROR);
    check_unary("acos", f64::acos, MAX_ERROR);
    check_unary("atan", f64::atan, MAX_ERROR);
    check("atan2(a, b)", f64::atan2, &pairs(&mut Random(0x1234_5678_9abc_def1)), MAX_ERROR);
}

#[test]
fn powers_keep_the_bound() {
    let mut random = Random(0x1234_5678_9abc_def1);
    let mut points = pairs(&mut random);
    // Results all over the range, where an error in the logarithm is magnified most.
    for _ in 0..sample_count() {
        let base = random.argument();
        let exponent = random.up_to(745.0) / base.abs().ln();
        points.push([base, if base < 0.0 { exponent.round() } else { exponent }]);
    }
    // C tells signalling NaNs from quiet ones here, and the IR does not.
    check("pow(a, b)", |a, b| if a == 1.0 || b == 0.0 { 1.0 } else { a.powf(b) }, &points, MAX_ERROR);
}

#[test]
fn a_power_that_is_a_whole_number_is_exact() {
    let mut points = Vec::new();
    for base in -200..=200i64 {
        let fits = |&exponent: &u32| base.checked_pow(exponent).is_some_and(|power| power.abs() < 1 << 53);
        points.extend((0..53).take_while(fits).map(|exponent| [base as f64, exponent.into()]));
    }
    check("pow(a, b)", |a, b| (a as i64).pow(b as u32) as f64, &points, 0);
}
