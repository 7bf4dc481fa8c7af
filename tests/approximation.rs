//! Validation lets a pass approximate library functions, and still catches every other change.

use sylvite::ir::{Expr, Kernel, Op, Result, parse};
use sylvite::passes::{Context, Options, Pass, Registry, pass};
use sylvite::validate::Validator;

/// The last bit of the `tanh` picks the element that is read, so no tolerance on the output would do.
const KERNEL: &str = "syl 1 kernel k(src: buffer<f32>, table: buffer<i32>, out: buffer<i32>) {
    for x in threads.x(64)
    out[x] = table[reinterpret<i32>(tanh(f32(x) * 0.03 + src[0] * 1e-30)) & 7] + x
}";

fn replace(kernel: &Kernel, op: Op, by: impl for<'b> Fn(&[Expr<'b>]) -> Expr<'b>) -> Result<Kernel> {
    kernel.rewrite_ops(|site| (site.op == op).then(|| by(site.operands)))
}

fn built_in(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    Ok(Registry::default().find("library-functions")?.run(kernel, context)?.expect("the pass always rewrites"))
}

fn too_rough(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    built_in(&replace(kernel, Op::Tanh, |operands| operands[0].unary(Op::Tanh) * 1.00001)?, context)
}

fn flip_a_mask(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    replace(kernel, Op::And, |operands| match operands[1].as_int() {
        Some(7) => !operands[0] & 7,
        _ => operands[0] & operands[1],
    })
}

fn meddle(kernel: &Kernel, context: &mut Context) -> Result<Kernel> {
    flip_a_mask(&built_in(kernel, context)?, context)
}

pass! {
    /// Misses the bound on `tanh` by a factor of five.
    struct TooRough = "too-rough", too_rough, approximates: [LibraryFunctions]
}

pass! {
    /// Approximates well, and changes something else too.
    struct Meddles = "meddles", meddle, approximates: [LibraryFunctions]
}

pass! {
    /// Approximates well, without saying so.
    struct Undeclared = "undeclared", built_in
}

pass! {
    /// Is wrong, and approximates nothing.
    struct FlipsAMask = "flips-a-mask", flip_a_mask
}

/// What the validator says of the standard pipeline with one more pass before the pass `before`.
fn verdict(extra: Option<(&'static dyn Pass, &str)>) -> Result<Kernel> {
    let (kernel, mut registry) = (parse(KERNEL)?.remove(0), Registry::default());
    if let Some((pass, before)) = extra {
        registry.insert(pass, before)?;
    }
    let (validator, options) = (Validator::new(&kernel), Options::default());
    assert!(validator.caveat().is_none());
    registry.standard(options.level).run(kernel, &mut Context::new(&options), |step| validator.check(step))
}

#[test]
fn the_built_in_formulas_raise_no_alarm() {
    assert!(!verdict(None).unwrap().to_string().contains("tanh"));
}

#[test]
fn faults_in_and_after_an_approximation_are_caught() {
    for (pass, before, cause) in [
        (&TooRough as &dyn Pass, "library-functions", "pass `too-rough` approximates a function too roughly"),
        (&Meddles, "library-functions", "pass `meddles` changes the result"),
        (&Undeclared, "library-functions", "pass `undeclared` changes the result"),
        (&FlipsAMask, "word-loads", "pass `flips-a-mask` changes the result"),
    ] {
        let error = verdict(Some((pass, before))).unwrap_err();
        assert!(error.message.starts_with(cause), "{error}");
    }
}
