//! Translates one kernel from Halide's syntax to IR.

mod atomic;
mod call;
mod expr;
mod literal;
mod memory;
mod mixed;
mod stmt;
mod vector;

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sylvite_ir::{Alignment, Builder, Error, Expr, Kernel, MemoryId, Param, Result, Scalar, Span, Uniform};

use self::atomic::AtomicLoads;
pub(super) use self::literal::named_constant;
use self::memory::Array;
use self::mixed::StoredTypes;
use super::HalideVersion;
use super::scope::Scope;
use super::survey::Layout;
use super::syntax::{Argument, ArgumentKind, Stmt, Tree, Written};

/// A kernel's text, and all that has been worked out about it.
pub(super) struct Source<'a> {
    pub entry: String,
    pub span: Span,
    pub body: &'a [Stmt<'a>],
    pub version: HalideVersion,
    pub grid: Layout,
    /// Each with its value, if host code makes that a constant.
    pub arguments: Vec<(Argument<'a>, Option<i32>)>,
    /// Whether the adapter wrote the text, so that every type is stated and the arguments are in their final order.
    pub is_exact: bool,
}

pub(super) fn translate(tree: &Tree, source: Source, warnings: &mut Vec<Error>) -> Result<Kernel> {
    let builder = Builder::new(source.entry.clone());
    builder.edit_grid(|grid| *grid = source.grid.grid.clone());
    let mut translator = Translator {
        tree,
        source: &source,
        b: &builder,
        warnings,
        values: Scope::default(),
        arrays: Scope::default(),
        unsettled: FxHashSet::default(),
        stored: StoredTypes::default(),
        in_threads: [false; 3],
        active_lanes: None,
        atomic: None,
    };
    for (argument, constant) in &source.arguments {
        builder.set_span(argument.span);
        translator.declare(argument, *constant).map_err(|error| error.at(argument.span))?;
    }
    translator.stmts(source.body)?;
    let mut kernel = builder.finish()?;
    kernel.span = source.span;
    atomic::remove_replaced_loads(&mut kernel);
    if !source.is_exact {
        sort_arguments(&mut kernel);
    }
    kernel.verify()?;
    Ok(kernel)
}

/// Halide passes buffers first, then wider types before narrower ones, then by name. This comes last because a
/// buffer's type may be known only from what the kernel stores in it.
fn sort_arguments(kernel: &mut Kernel) {
    let mut params = kernel.params.clone();
    params.sort_by_key(|&param| match param {
        Param::Memory(id) => (false, Reverse(kernel[id].host.bits())),
        Param::Uniform(id) => (true, Reverse(kernel[id].host.bits())),
    });
    if params != kernel.params {
        kernel.params = params;
        // Renumbers the handles, which follow the order of the arguments.
        kernel.retain_stmts(|_, _| true);
    }
}

struct Translator<'a> {
    tree: &'a Tree<'a>,
    source: &'a Source<'a>,
    b: &'a Builder,
    warnings: &'a mut Vec<Error>,
    /// `None` for a pointer, which only dropped or refused calls can use.
    values: Scope<'a, Option<Expr<'a>>>,
    arrays: Scope<'a, Array<'a>>,
    /// The arguments whose first access will give their element type, or a texture's dimensions.
    unsettled: FxHashSet<MemoryId>,
    stored: StoredTypes<'a>,
    /// For each axis, whether a thread loop encloses this point.
    in_threads: [bool; 3],
    /// Inside an arm of a lazy `if_then_else`, the lanes that take that arm.
    active_lanes: Option<Expr<'a>>,
    /// Present inside an `atomic` block.
    atomic: Option<AtomicLoads<'a>>,
}

impl<'a> Translator<'a> {
    fn declare(&mut self, argument: &Argument<'a>, constant: Option<i32>) -> Result<()> {
        let name = argument.name;
        if argument.ty == Some(Written::Handle) {
            return Err(Error::new(format!("`{name}` is a pointer, which cannot be passed to a kernel"))
                .with_help("remove the `print`, tracing, `prefetch` or extern call that uses it from the GPU loops"));
        }
        if argument.kind != ArgumentKind::Scalar {
            self.declare_buffer(argument);
            return Ok(());
        }
        let scalar = match argument.ty {
            Some(Written::Value(ty)) if ty.is_vector() => {
                return Err(Error::new(format!("`{name}` is a vector, but nothing in the kernel defines it"))
                    .with_help("the arguments of a kernel are scalars and buffers"));
            }
            ty => ty.and_then(Written::scalar).unwrap_or(Scalar::I32),
        };
        let mut uniform = Uniform::new(name, scalar);
        if let Some((Ok(modulus), Ok(remainder))) = argument.alignment.map(|(m, r)| (m.try_into(), r.try_into())) {
            uniform.alignment = Alignment { modulus, remainder };
        }
        let passed = self.b.uniform(self.b.add_uniform(uniform));
        self.values.bind(name, Some(constant.map_or(passed, |value| self.b.int(scalar, value))));
        Ok(())
    }

    fn warn(&mut self, span: Span, message: &str, help: &str) {
        if !self.warnings.iter().any(|warning| warning.message == message) {
            self.warnings.push(Error::new(message).at(span).with_help(help));
        }
    }

    /// Runs a step of translation that belongs to `span`. Its errors and its values point there.
    fn at<T>(&mut self, span: Span, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.b.set_span(span);
        let result = super::syntax::recurse(|| step(self)).map_err(|error| error.at(span));
        self.b.set_span(outer);
        result
    }
}
