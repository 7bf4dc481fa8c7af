//! Turns the host's expressions into formulas.
//!
//! Each expression goes through the translator of kernels, so that both read Halide alike. Its names and its questions
//! about descriptors are first replaced by scalar arguments of a scratch kernel, or by constants.

use rustc_hash::FxHashMap;
use sylvite_ir::{Builder, Const, Error, Kernel, Node, Op, Result, Scalar, Uniform, Value, eval};

use super::Describer;
use super::runtime::{self, Call};
use crate::halide::scope::Scope;
use crate::halide::syntax::{ExprId, ExprKind, Tree, Written, named_constant, recurse, type_name};
use crate::halide::translate::translate_pure;
use crate::reflect::{Formula, HostStep};

/// A formula that would nest deeper than this is cut up with `let` steps.
const MAX_DEPTH: u32 = 8;

/// What a name of the host stands for.
#[derive(Clone)]
pub(super) enum Binding {
    /// A name or a constant.
    Value(Formula, Scalar),
    /// A pointer, or something else that the description has no use for.
    Unavailable,
}

/// An expression without the `let`s around it.
pub(super) fn body_of(tree: &Tree, mut id: ExprId) -> ExprId {
    while let (ExprKind::Let(_), &[_, body]) = (tree[id].kind, &tree[id].operands[..]) {
        id = body;
    }
    id
}

pub(super) fn is_pointer(tree: &Tree, id: ExprId) -> bool {
    tree[body_of(tree, id)].ty == Some(Written::Handle)
}

fn uses_any(tree: &Tree, id: ExprId, names: &Scope<()>) -> bool {
    match tree[id].kind {
        _ if names.mark() == 0 => false,
        ExprKind::Name(name) => names.get(name).is_some(),
        _ => tree[id].operands.iter().any(|&operand| recurse(|| uses_any(tree, operand, names))),
    }
}

/// An operation on two `i32`s.
pub(super) fn combine(op: Op, left: Formula, right: Formula) -> Formula {
    match (op, left, right) {
        (_, Formula::Int(left), Formula::Int(right)) => {
            let operands = [left, right].map(|number| Const::int(Scalar::I32, number.into()));
            Formula::constant(eval::apply(op, Scalar::I32, &operands))
        }
        (Op::Add, Formula::Int(0), other) | (Op::Add | Op::Sub, other, Formula::Int(0)) => other,
        (Op::Mul, Formula::Int(1), other) | (Op::Mul, other, Formula::Int(1)) => other,
        (_, left, right) => Formula::operation(op, Scalar::I32, vec![left, right]),
    }
}

/// The leaves of one expression, as values of a scratch kernel.
struct Leaves<'a> {
    builder: Builder,
    by_id: FxHashMap<ExprId, Value>,
    by_name: FxHashMap<String, Value>,
    /// The names that `let`s inside the expression bind.
    inner_names: Scope<'a, ()>,
}

impl Leaves<'_> {
    fn add(&mut self, id: ExprId, leaf: Formula, ty: Scalar) -> Result<()> {
        let builder = &self.builder;
        let value = match leaf {
            Formula::Name(name) => *(self.by_name.entry(name))
                .or_insert_with_key(|name| builder.uniform(builder.add_uniform(Uniform::new(name, ty))).value()),
            constant => builder.constant(constant.evaluate(&|_| None)?).value(),
        };
        self.by_id.insert(id, value);
        Ok(())
    }
}

impl<'a> Describer<'a> {
    /// A name that no argument and no other step has.
    pub(super) fn new_name(&mut self, stem: &str) -> String {
        self.name_count += 1;
        format!("{stem}#{}", self.name_count)
    }

    /// Gives a formula a `let` step, unless it is a name or a constant already.
    pub(super) fn named(&mut self, stem: &str, value: Formula) -> Formula {
        if !matches!(value, Formula::Operation { .. }) {
            return value;
        }
        let name = self.new_name(stem);
        self.steps.push(HostStep::Let { name: name.clone(), value });
        Formula::Name(name)
    }

    /// Binds the name of a `let`.
    pub(super) fn define(&mut self, name: &'a str, id: ExprId) -> Result<()> {
        let is_of_no_use =
            matches!(self.tree[id].kind, ExprKind::Call(callee) if runtime::classify(callee) == Call::Query);
        let binding = if is_of_no_use || is_pointer(self.tree, id) {
            Binding::Unavailable
        } else {
            let (value, ty) = self.value(id)?;
            Binding::Value(self.named(name, value), ty)
        };
        self.names.bind(name, binding);
        Ok(())
    }

    /// The value of a name. One that nothing defines is an argument of the pipeline, of type `stated`.
    pub(super) fn look_up(&mut self, name: &str, stated: Scalar) -> Result<(Formula, Scalar)> {
        match self.names.get(name) {
            Some(Binding::Value(value, ty)) => Ok((value, ty)),
            Some(Binding::Unavailable) => Err(cannot_express(&format!("a use of `{name}`"))),
            None if self.is_in_kernel && !self.info.scalars.contains_key(name) => {
                Err(cannot_express(&format!("a use of `{name}`")))
            }
            None => {
                let ty = self.info.scalars.entry(name.into()).or_insert_with(|| stated.to_string());
                Ok((Formula::Name(name.into()), crate::reflect::scalar_named(ty)?))
            }
        }
    }

    pub(super) fn value_of_type(&mut self, id: ExprId, wanted: Scalar) -> Result<Formula> {
        let (value, found) = self.value(id)?;
        if found != wanted {
            let message = format!("type error: this must be {}, not {}", type_name(wanted), type_name(found));
            return Err(Error::new(message).at(self.tree[id].span));
        }
        Ok(value)
    }

    /// An expression's formula and type. Parts of it may get `let` steps.
    pub(super) fn value(&mut self, id: ExprId) -> Result<(Formula, Scalar)> {
        let mut leaves = Leaves {
            builder: Builder::new("host"),
            by_id: FxHashMap::default(),
            by_name: FxHashMap::default(),
            inner_names: Scope::default(),
        };
        self.find_leaves(id, &mut leaves)?;
        let translated = translate_pure(self.tree, id, &leaves.builder, &leaves.by_id, self.warnings);
        let root = translated.map_err(|mut error| {
            if let Some(action) = error.message.strip_prefix("a kernel cannot ") {
                error.message = format!("a pipeline's description cannot {action}");
                error.help = Some(WAY_OUT.into());
            }
            error
        })?;
        let kernel = leaves.builder.kernel();
        Ok((self.formula(&kernel, root)?, kernel.ty(root).scalar))
    }

    fn find_leaves(&mut self, id: ExprId, leaves: &mut Leaves<'a>) -> Result<()> {
        let expr = &self.tree[id];
        let found = match (expr.kind, &expr.operands[..]) {
            (ExprKind::Name(name), _) if leaves.inner_names.get(name).is_some() => Ok(None),
            (ExprKind::Name(name), _) if self.names.get(name).is_none() && named_constant(name).is_some() => Ok(None),
            (ExprKind::Name(name), _) => match expr.ty {
                Some(Written::Handle) => Err(cannot_express(&format!("a use of the pointer `{name}`"))),
                ty => self.look_up(name, ty.and_then(Written::scalar).unwrap_or(Scalar::I32)).map(Some),
            },
            (ExprKind::Load(name), &[index])
                if !self.is_in_kernel && !uses_any(self.tree, index, &leaves.inner_names) =>
            {
                self.load(name, index, expr.ty).map(Some)
            }
            (ExprKind::Load(name), _) => Err(cannot_express(&format!("this load from `{name}`"))),
            (ExprKind::Call(callee), operands) => self.answer(callee, operands),
            (ExprKind::Let(name), &[value, body]) => {
                recurse(|| self.find_leaves(value, leaves))?;
                let outer_names = leaves.inner_names.mark();
                leaves.inner_names.bind(name, ());
                recurse(|| self.find_leaves(body, leaves))?;
                leaves.inner_names.restore(outer_names);
                return Ok(());
            }
            _ => Ok(None),
        };
        if let Some((leaf, ty)) = found.map_err(|error| error.at(expr.span))? {
            return leaves.add(id, leaf, ty);
        }
        expr.operands.iter().try_for_each(|&operand| recurse(|| self.find_leaves(operand, leaves)))
    }

    /// Adds a step that fetches an element, and returns the name that it gives it.
    fn load(&mut self, buffer: &str, index: ExprId, stated: Option<Written>) -> Result<(Formula, Scalar)> {
        let name = self.new_name(buffer);
        if runtime::is_variable(buffer) {
            self.steps.push(HostStep::Let { name: name.clone(), value: Formula::Name(buffer.into()) });
            return Ok((Formula::Name(name), Scalar::I32));
        }
        let ty = self.allocations.get(buffer).unwrap_or_else(|| {
            let declared = self.findings.element_types.get(buffer);
            let ty = declared.or(stated.and_then(Written::scalar)).unwrap_or(Scalar::I32);
            self.info.buffers.entry(buffer.into()).or_default().ty = Some(ty.to_string());
            ty
        });
        let index = self.value_of_type(index, Scalar::I32)?;
        self.steps.push(HostStep::Read { name: name.clone(), ty: ty.to_string(), buffer: buffer.into(), index });
        Ok((Formula::Name(name), ty))
    }

    /// What a call of Halide's runtime gives. `None` if the call is arithmetic.
    fn answer(&mut self, callee: &str, operands: &[ExprId]) -> Result<Option<(Formula, Scalar)>> {
        match (runtime::classify(callee), operands) {
            (Call::Arithmetic, _) => Ok(None),
            (Call::IsBoundsQuery, _) => Ok(Some((Formula::constant(false.into()), Scalar::Bool))),
            (Call::Bookkeeping, _) => Ok(Some((Formula::Int(0), Scalar::I32))),
            (Call::Field(field), &[descriptor, dimension]) => {
                let buffer = self.tree.name(descriptor).and_then(|name| name.strip_suffix(".buffer"));
                match (buffer, self.tree.int(dimension)) {
                    (Some(buffer), Some(dimension)) if self.allocations.get(buffer).is_none() => {
                        self.info.buffers.entry(buffer.into()).or_default();
                        Ok(Some((Formula::Name(format!("{buffer}.{field}.{dimension}")), Scalar::I32)))
                    }
                    _ => Err(cannot_express(&format!("this call of `{callee}`"))),
                }
            }
            _ => Err(cannot_express(&format!("a call of `{callee}`"))),
        }
    }

    /// Writes out a value of a scratch kernel. An operation that is used twice, or lies deep, gets a `let` step.
    fn formula(&mut self, kernel: &Kernel, root: Value) -> Result<Formula> {
        let mut use_counts = kernel.value_map(0u32);
        use_counts[root] = 1;
        for value in kernel.values().rev() {
            if use_counts[value] > 0 {
                kernel[value].operands().iter().for_each(|&operand| use_counts[operand] += 1);
            }
        }
        let mut written: FxHashMap<Value, (Formula, u32)> = FxHashMap::default();
        for value in kernel.values().filter(|&value| use_counts[value] > 0) {
            let ty = kernel.ty(value);
            let entry = match &kernel[value] {
                Node::Const(constant) => (Formula::constant(*constant), 0),
                Node::Uniform(id) => (Formula::Name(kernel[*id].name.clone()), 0),
                Node::Op(op, operands) if op.is_lanewise() && !ty.is_vector() => {
                    let (parts, depths): (Vec<_>, Vec<u32>) = operands.iter().map(|each| written[each].clone()).unzip();
                    let depth = 1 + depths.into_iter().max().unwrap_or(0);
                    let formula = Formula::operation(*op, ty.scalar, parts);
                    let needs_name = use_counts[value] > 1 || depth == MAX_DEPTH;
                    if needs_name { (self.named("t", formula), 0) } else { (formula, depth) }
                }
                _ => return Err(cannot_express("arithmetic on vectors")),
            };
            written.insert(value, entry);
        }
        Ok(written[&root].0.clone())
    }
}

const WAY_OUT: &str = "it has no extern stages, `copy_to_device`, `copy_to_host`, `memoize`, printing, tracing or \
                       profiling; remove that, or run the pipeline on Halide's runtime";

fn cannot_express(what: &str) -> Error {
    Error::new(format!("a pipeline's description cannot express {what}")).with_help(WAY_OUT)
}
