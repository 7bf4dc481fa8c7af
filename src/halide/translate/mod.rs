//! Translates one kernel from Halide's syntax to IR, in one walk over its statements.

mod call;
mod conditional;
mod expr;
mod literal;
mod memory;
mod mixed;
mod stmt;
mod texture;
mod vector;

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Alignment, Builder, Error, Expr, Kernel, MemoryId, Param, Result, Scalar, Span, Uniform, Value};

use self::memory::Array;
use self::mixed::StoredTypes;
use super::atomics::{self, AtomicBlock};
use super::crosstalk::{self, CopiedAllocation};
use super::scope::Scope;
use super::survey::Layout;
use super::syntax::{Argument, ArgumentKind, ExprId, Stmt, Tree, Written, recurse};
use super::version::HalideVersion;

/// A kernel's text, and all that has been worked out about it.
pub(super) struct Source<'a> {
    pub entry: String,
    pub span: Span,
    pub body: &'a [Stmt<'a>],
    pub version: HalideVersion,
    pub layout: Layout,
    pub arguments: Vec<SourceArgument<'a>>,
    /// Whether the adapter wrote the text, so that every type is stated and the arguments are in their final order.
    pub is_exact: bool,
}

pub(super) struct SourceArgument<'a> {
    pub declared: Argument<'a>,
    /// Its value, if host code makes that a constant.
    pub constant: Option<i32>,
}

pub(super) fn translate(tree: &Tree, source: Source, warnings: &mut Vec<Error>) -> Result<Kernel> {
    let builder = Builder::new(source.entry.clone());
    builder.edit_grid(|grid| *grid = source.layout.grid.clone());
    let mut translator = Translator::new(tree, &source, &builder, warnings);
    for argument in &source.arguments {
        let span = argument.declared.span;
        builder.set_span(span);
        translator.declare(argument).map_err(|error| error.at(span))?;
    }
    translator.stmts(source.body)?;
    let Translator { atomic_blocks, copied_allocations, .. } = translator;
    let mut kernel = builder.finish()?;
    kernel.span = source.span;
    crosstalk::check(&kernel, &copied_allocations)?;
    kernel = atomics::resolve(kernel, &atomic_blocks)?;
    if !source.is_exact {
        sort_arguments(&mut kernel);
    }
    kernel.verify()?;
    Ok(kernel)
}

/// Translates an expression of the host that touches no memory. `given` has the value of each of its free names.
pub(super) fn translate_pure(
    tree: &Tree,
    id: ExprId,
    builder: &Builder,
    given: &FxHashMap<ExprId, Value>,
    warnings: &mut Vec<Error>,
) -> Result<Value> {
    let source = Source {
        entry: String::new(),
        span: tree[id].span,
        body: &[],
        // Only loops depend on the version.
        version: HalideVersion::V21,
        layout: Layout::default(),
        arguments: Vec::new(),
        is_exact: false,
    };
    let mut translator = Translator { given: Some(given), ..Translator::new(tree, &source, builder, warnings) };
    let value = translator.expr(id, None)?.value();
    if builder.has_failed() {
        return Err(Error::new("this expression is too large").at(source.span));
    }
    Ok(value)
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
    builder: &'a Builder,
    warnings: &'a mut Vec<Error>,
    /// Parts of an expression whose values the caller has settled.
    given: Option<&'a FxHashMap<ExprId, Value>>,
    /// The value of each variable. `None` for a pointer, which only dropped or refused calls can use.
    values: Scope<'a, Option<Expr<'a>>>,
    arrays: Scope<'a, Array<'a>>,
    /// The arguments whose first access will give their element type, or a texture's dimensions.
    untyped_arguments: FxHashSet<MemoryId>,
    stored_types: StoredTypes<'a>,
    /// For each axis, whether a thread loop encloses this point.
    in_thread_loop: [bool; 3],
    /// Inside an arm of a lazy `if_then_else`, the vector lanes that take that arm.
    active_lanes: Option<Expr<'a>>,
    in_atomic_block: bool,
    /// The outermost ones, in order. Their loads and stores are plain until the whole kernel is known.
    atomic_blocks: Vec<AtomicBlock>,
    copied_allocations: Vec<CopiedAllocation>,
}

impl<'a> Translator<'a> {
    fn new(tree: &'a Tree<'a>, source: &'a Source<'a>, builder: &'a Builder, warnings: &'a mut Vec<Error>) -> Self {
        Translator {
            tree,
            source,
            builder,
            warnings,
            given: None,
            values: Scope::default(),
            arrays: Scope::default(),
            untyped_arguments: FxHashSet::default(),
            stored_types: StoredTypes::default(),
            in_thread_loop: [false; 3],
            active_lanes: None,
            in_atomic_block: false,
            atomic_blocks: Vec::new(),
            copied_allocations: Vec::new(),
        }
    }

    fn declare(&mut self, argument: &SourceArgument<'a>) -> Result<()> {
        let SourceArgument { declared, constant } = argument;
        let name = declared.name;
        if declared.ty == Some(Written::Handle) {
            return Err(Error::new(format!("`{name}` is a pointer, which cannot be passed to a kernel"))
                .with_help("remove the `print`, tracing, `prefetch` or extern call that uses it from the GPU loops"));
        }
        if declared.kind != ArgumentKind::Scalar {
            self.declare_buffer(declared);
            return Ok(());
        }
        let scalar = match declared.ty {
            Some(Written::Value(ty)) if ty.is_vector() => {
                return Err(Error::new(format!("`{name}` is a vector, but nothing in the kernel defines it"))
                    .with_help("the arguments of a kernel are scalars and buffers"));
            }
            Some(Written::Value(ty)) => ty.scalar,
            _ => Scalar::I32,
        };
        let mut uniform = Uniform::new(name, scalar);
        if let Some((modulus, remainder)) = declared.alignment
            && let (Ok(modulus), Ok(remainder)) = (modulus.try_into(), remainder.try_into())
        {
            uniform.alignment = Alignment { modulus, remainder };
        }
        // The host passes the argument even if its value is known.
        let uniform_id = self.builder.add_uniform(uniform);
        let value = match *constant {
            Some(constant) => self.builder.int(scalar, constant),
            None => self.builder.uniform(uniform_id),
        };
        self.values.bind(name, Some(value));
        Ok(())
    }

    fn warn(&mut self, span: Span, message: &str, help: &str) {
        let is_repeat = self.warnings.iter().any(|warning| warning.message == message);
        if !is_repeat {
            self.warnings.push(Error::new(message).at(span).with_help(help));
        }
    }

    /// Runs a step of translation that belongs to `span`. Its errors and its values point there.
    fn at<T>(&mut self, span: Span, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_span = self.builder.set_span(span);
        let result = recurse(|| step(self));
        self.builder.set_span(outer_span);
        result.map_err(|error| error.at(span))
    }
}
