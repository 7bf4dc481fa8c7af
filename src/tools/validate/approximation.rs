//! Checking a pass that replaces library functions by formulas which only approximate them.
//!
//! Such a pass changes the last bits of a result, and whatever is computed from that may change by any amount. So the
//! check has two exact halves in place of a tolerance on the outputs:
//!
//! 1. The pass is run on a kernel of one call, which gives its [`Formula`]. That must keep the function's error bound.
//! 2. The pass's output must give the same bits as its input does with each call replaced by that formula.

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Builder, Const, Error, Expr, Kernel, Memory, Node, Op, Param, Place, Result, Scalar, Size, Space, Stmt, Uniform,
    Value, eval,
};
use sylvite_passes::{Context, Options, Pass};

/// How many arguments a formula is tried on, besides the special ones, each time that its pass is checked.
const QUICK_SAMPLES: usize = 200;

/// What a pass makes of one function at one type.
pub struct Formula {
    op: Op,
    ty: Scalar,
    /// A kernel that computes `result` from its scalar arguments.
    kernel: Kernel,
    result: Value,
}

impl Formula {
    /// `None` unless the pass approximates this function.
    pub fn of(pass: &dyn Pass, op: Op, ty: Scalar) -> Option<Formula> {
        if pass.contract().approximates.is_empty() || !op.is_approximate() {
            return None;
        }
        let b = Builder::new("probe");
        let mut operands = Vec::new();
        for name in ["a", "b"].into_iter().take(op.arity()?) {
            operands.push(b.uniform(b.add_uniform(Uniform::new(name, ty))));
        }
        let out = b.add_memory(Memory::new("out", Space::Buffer, ty, Size::Unknown));
        b.store(Place::new(out, b.int(Scalar::I32, 0)), b.op(op, &operands));
        let probe = b.finish().ok()?;

        let kernel = pass.run(&probe, &mut Context::new(&Options::default())).ok()??;
        let &[only] = &kernel.body().stmts[..] else { return None };
        let Stmt::Store { value: result, .. } = kernel[only] else { return None };
        (kernel != probe).then_some(Formula { op, ty, kernel, result })
    }

    /// Tries the formula on the special arguments and about `count` more, and returns how many that made.
    pub fn check_accuracy(&self, count: usize) -> Result<usize> {
        let points = sample_points(self.ty, self.op.arity().unwrap_or(1), count);
        for point in &points {
            let widened: Vec<Const> = point.iter().map(|x| Const::float(Scalar::F64, x.as_float())).collect();
            let exact = eval::apply(self.op, Scalar::F64, &widened).as_float();
            let found = self.evaluate(point).as_float();
            let bound = relative_bound(self.op, self.ty, exact);
            if !is_within(found, exact, bound, self.ty) {
                let arguments: Vec<String> = point.iter().map(Const::to_string).collect();
                let call = format!("{}({})", self.op, arguments.join(", "));
                return Err(Error::new(format!("`{call}` should be {exact:e} within {bound:e}, and is {found:e}")));
            }
        }
        Ok(points.len())
    }

    fn evaluate(&self, arguments: &[Const]) -> Const {
        self.fold(arguments, |constant| constant, eval::apply)
    }

    fn inline<'b>(&self, arguments: &[Expr<'b>]) -> Expr<'b> {
        let b = arguments[0].builder();
        self.fold(arguments, |constant| b.constant(constant), |op, ty, operands| b.typed_op(op, ty, operands))
    }

    /// Computes the formula from its leaves up.
    fn fold<T: Copy>(
        &self,
        arguments: &[T],
        constant: impl Fn(Const) -> T,
        apply: impl Fn(Op, Scalar, &[T]) -> T,
    ) -> T {
        let kernel = &self.kernel;
        let mut operands = Vec::new();
        let results = kernel.derive(|value, known| match &kernel[value] {
            Node::Const(number) => constant(*number),
            Node::Op(op, inputs) => {
                operands.clear();
                operands.extend(inputs.iter().map(|&input| known[input]));
                apply(*op, kernel.ty(value).scalar, &operands)
            }
            Node::Uniform(id) if kernel.params[0] != Param::Uniform(*id) => arguments[1],
            _ => arguments[0],
        });
        results[self.result]
    }
}

/// The kernel with the pass's formulas in place of the functions that it approximates. Fails if one is too rough.
pub fn with_formulas(kernel: &Kernel, pass: &dyn Pass) -> Result<Kernel> {
    let mut formulas = FxHashMap::default();
    for value in kernel.values() {
        let (Some((op, _)), ty) = (kernel.op(value), kernel.ty(value)) else { continue };
        if op.is_approximate() && !ty.is_vector() && !formulas.contains_key(&(op, ty)) {
            let formula = Formula::of(pass, op, ty.scalar);
            if let Some(formula) = &formula {
                formula.check_accuracy(QUICK_SAMPLES).map_err(|error| error.at(kernel.span_of(value)))?;
            }
            formulas.insert((op, ty), formula);
        }
    }
    kernel.rewrite_ops(|site| Some(formulas.get(&(site.op, site.ty))?.as_ref()?.inline(site.operands)))
}

/// The error that `docs/support.md` allows a function whose true result is `exact`.
fn relative_bound(op: Op, ty: Scalar, exact: f64) -> f64 {
    match op {
        _ if ty == Scalar::F64 => 4.0 * f64::EPSILON,
        Op::Tanh | Op::Asinh | Op::Acosh | Op::Atanh => 2e-6,
        Op::Sinh | Op::Cosh => 1e-5,
        Op::Pow if (1e-18..=1e18).contains(&exact.abs()) => 1e-5,
        Op::Pow => 1e-4,
        _ => 1e-6,
    }
}

fn is_within(found: f64, exact: f64, bound: f64, ty: Scalar) -> bool {
    if found.is_nan() || exact.is_nan() {
        return found.is_nan() && exact.is_nan();
    }
    // An infinity counts as the largest number, and a result below the normal numbers has fewer digits.
    let (smallest, largest) = match ty {
        Scalar::F64 => (bound * f64::MIN_POSITIVE, f64::MAX),
        _ => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
    };
    let [found, exact] = [found, exact].map(|number| number.clamp(-largest, largest));
    (found - exact).abs() <= (bound * exact.abs()).max(smallest)
}

/// Every combination of special arguments, then `count` random ones of all sizes. They are the same every time.
fn sample_points(ty: Scalar, arity: usize, count: usize) -> Vec<Vec<Const>> {
    const SPECIAL: [f64; 11] = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, 3.0, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let mut points = Vec::new();
    for first in SPECIAL {
        for second in &SPECIAL[..if arity == 1 { 1 } else { SPECIAL.len() }] {
            points.push([first, *second][..arity].iter().map(|&number| Const::float(ty, number)).collect());
        }
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut argument = || {
        let size = match random.u8(..6) {
            0 | 1 => random.f64(),
            2 => random.f64() * 12.0,
            3 => (random.f64() * 100.0).floor(),
            4 => 1.0 + (random.f64() - 0.5) * (-16.0 * random.f64()).exp(),
            _ => (random.f64() * 250.0 - 125.0).exp2(),
        };
        Const::float(ty, if random.bool() { size } else { -size })
    };
    for _ in 0..count {
        points.push((0..arity).map(|_| argument()).collect());
    }
    points
}
