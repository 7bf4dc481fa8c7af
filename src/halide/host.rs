//! Walks host code, noting what it says about names, and imports each kernel that it meets.

use rustc_hash::FxHashSet;
use sylvite_ir::{Error, Kernel, Result, Scalar, Span};

use super::describe::{Findings, describe, is_variable};
use super::element_types::ElementTypes;
use super::entry_names::EntryNames;
use super::known::{Known, Names, define};
use super::survey::{Layout, Processor, survey};
use super::syntax::{Argument, ArgumentKind, BlockId, Loop, Stmt, StmtKind, Store, Tree, Written, recurse};
use super::translate::{Source, SourceArgument, translate};
use super::version::{HalideVersion, detect};
use crate::reflect::PipelineInfo;

/// Up to this length, the `std::sort` of GCC's library is an insertion sort, which keeps ties in order.
const STABLY_SORTED: usize = 16;

/// What [`import`](super::import) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Imported {
    /// The verified kernels, in the order of the text.
    pub kernels: Vec<Kernel>,
    /// What was dropped or may be inexact. Each kind is reported once, where it first occurs.
    pub warnings: Vec<Error>,
}

pub(super) fn find_kernels(tree: &Tree, version: Option<HalideVersion>) -> Result<Imported> {
    let mut host = Host::new(tree, version, false);
    host.block(tree.root)?;
    Ok(host.imported.without_repeated_warnings())
}

/// The kernels, with one for each stage of the CPU, and how to run them all.
pub(super) fn find_pipeline(tree: &Tree, version: Option<HalideVersion>) -> Result<(Imported, PipelineInfo)> {
    let mut host = Host::new(tree, version, true);
    host.block(tree.root)?;
    let Imported { kernels, warnings } = &mut host.imported;
    let findings = Findings {
        version: host.version.unwrap_or(HalideVersion::V21),
        element_types: &host.element_types,
        kernels: kernels.iter().zip(&host.layouts).map(|(kernel, layout)| (kernel.span, (kernel, layout))).collect(),
    };
    let pipeline = describe(tree, &findings, warnings)?;
    Ok((host.imported.without_repeated_warnings(), pipeline))
}

impl Imported {
    fn without_repeated_warnings(mut self) -> Imported {
        // Warnings of one kind share their advice.
        let mut advice_given = FxHashSet::default();
        self.warnings.retain(|warning| advice_given.insert(warning.help.clone()));
        self
    }
}

/// Whether a statement, or one inside it, passes a test.
fn contains(tree: &Tree, stmt: &Stmt, test: fn(&Stmt) -> bool) -> bool {
    let in_block = |block: BlockId| tree[block].iter().any(|inner| recurse(|| contains(tree, inner, test)));
    match stmt.kind {
        _ if test(stmt) => true,
        StmtKind::If { then, otherwise, .. } => in_block(then) || otherwise.is_some_and(in_block),
        StmtKind::Loop(Loop { body, .. })
        | StmtKind::Atomic { body, .. }
        | StmtKind::Stage { body, .. }
        | StmtKind::Scope(body)
        | StmtKind::Task(body) => in_block(body),
        _ => false,
    }
}

fn is_gpu_loop(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Loop(Loop { kind, .. }) if kind.is_gpu())
}

fn stores_to_a_buffer(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Store(Store { name, .. }) if !is_variable(name))
}

fn is_cpu_stage(tree: &Tree, stmt: &Stmt) -> bool {
    !contains(tree, stmt, is_gpu_loop) && contains(tree, stmt, stores_to_a_buffer)
}

struct Host<'a> {
    tree: &'a Tree<'a>,
    /// `None` until a kernel needs it, since only printed loops are ambiguous.
    version: Option<HalideVersion>,
    names: Names<'a>,
    element_types: ElementTypes<'a>,
    entry_names: EntryNames,
    takes_cpu_stages: bool,
    imported: Imported,
    /// The layout of each kernel.
    layouts: Vec<Layout>,
}

impl<'a> Host<'a> {
    fn new(tree: &'a Tree<'a>, version: Option<HalideVersion>, takes_cpu_stages: bool) -> Self {
        Host {
            tree,
            version,
            names: Names::default(),
            element_types: ElementTypes::default(),
            entry_names: EntryNames::default(),
            takes_cpu_stages,
            imported: Imported::default(),
            layouts: Vec::new(),
        }
    }

    fn block(&mut self, block: BlockId) -> Result<()> {
        let outer_names = self.names.mark();
        // Stores in a row are one stage.
        for run in self.tree[block].chunk_by(|first, second| stores_to_a_buffer(first) && stores_to_a_buffer(second)) {
            match run[0].kind {
                StmtKind::Store(Store { name, .. }) | StmtKind::Loop(Loop { name, .. })
                    if self.takes_cpu_stages && is_cpu_stage(self.tree, &run[0]) =>
                {
                    self.cpu_stage(name, run)?;
                }
                _ => recurse(|| self.stmt(&run[0]))?,
            }
        }
        self.names.restore(outer_names);
        Ok(())
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => define(self.tree, &mut self.names, name, value, false),
            StmtKind::Allocate(ref allocate) => {
                self.element_types.learn_from_allocation(allocate);
                self.names.bind(allocate.name, Known::of_written_type(Some(allocate.element)));
            }
            StmtKind::Assert(condition, message) => {
                self.element_types.learn_from(self.tree, condition);
                self.element_types.learn_from(self.tree, message);
            }
            StmtKind::Evaluate(value) => self.element_types.learn_from(self.tree, value),
            StmtKind::Store(_) => {}
            StmtKind::If { then, otherwise, .. } => {
                self.block(then)?;
                if let Some(otherwise) = otherwise {
                    self.block(otherwise)?;
                }
            }
            StmtKind::Loop(ref outermost) if outermost.kind.is_gpu() => {
                self.printed_kernel(outermost.name, std::slice::from_ref(stmt), Processor::Gpu)?;
            }
            StmtKind::Loop(Loop { name, body, .. }) => {
                let outer_names = self.names.mark();
                self.names.bind(name, Known::of_type(Scalar::I32));
                self.block(body)?;
                self.names.restore(outer_names);
            }
            StmtKind::Atomic { body, .. }
            | StmtKind::Stage { body, .. }
            | StmtKind::Scope(body)
            | StmtKind::Task(body) => self.block(body)?,
            StmtKind::Kernel { entry, ref arguments, body } => self.exact_kernel(entry, arguments, body, stmt.span)?,
        }
        Ok(())
    }

    /// A kernel as `cpp/writer.h` hands it over, with a header that gives its name and arguments.
    fn exact_kernel(&mut self, entry: &str, declared: &[Argument<'a>], body: BlockId, span: Span) -> Result<()> {
        // The writer gives every loop an extent, whichever Halide it was built with.
        let version = HalideVersion::V21;
        let body = &self.tree[body];
        let layout = survey(self.tree, &mut self.names, body, version, Processor::Gpu)?.layout;
        let mut arguments = Vec::new();
        for argument in declared {
            arguments.push(SourceArgument { declared: argument.clone(), constant: None });
        }
        self.import(Source { entry: entry.to_owned(), span, body, version, layout, arguments, is_exact: true })
    }

    fn cpu_stage(&mut self, name: &str, body: &'a [Stmt<'a>]) -> Result<()> {
        let help = "schedule the Func on the GPU, or run the pipeline on Halide's runtime";
        self.printed_kernel(&format!("cpu.{name}"), body, Processor::Cpu).map_err(|mut error| {
            error.message = format!("this stage of the CPU cannot become a kernel: {}", error.message);
            error.with_help(help)
        })?;
        let warning = Error::new("this stage is scheduled for the CPU, and becomes a kernel of one thread");
        self.imported.warnings.push(warning.at(body[0].span).with_help("if it is large, schedule it on the GPU"));
        Ok(())
    }

    /// A kernel as Halide prints it: just a loop nest, from which its name and arguments follow.
    fn printed_kernel(&mut self, name: &str, body: &'a [Stmt<'a>], scheduled_for: Processor) -> Result<()> {
        let span = body[0].span;
        let version = self.version(span)?;
        let surveyed = survey(self.tree, &mut self.names, body, version, scheduled_for)?;
        let mut arguments = Vec::new();
        for free_variable in surveyed.free_variables.into_values() {
            arguments.extend(self.complete(free_variable));
        }
        if arguments.len() > STABLY_SORTED {
            let message = format!("the text does not fix the order of this kernel's {} arguments", arguments.len());
            let help =
                "bind them in the order that `--reflect` reports; for Halide's own runtime, use `sylvite halide`";
            self.imported.warnings.push(Error::new(message).at(span).with_help(help));
        }
        let entry = self.entry_names.claim(name);
        self.import(Source { entry, span, body, version, layout: surveyed.layout, arguments, is_exact: false })
    }

    fn version(&mut self, outermost_loop: Span) -> Result<HalideVersion> {
        let version = match self.version {
            Some(version) => version,
            None => detect(self.tree, outermost_loop)?,
        };
        self.version = Some(version);
        Ok(version)
    }

    /// Adds what host code knows of an argument: its type, and its value if that is constant.
    fn complete(&self, mut declared: Argument<'a>) -> Option<SourceArgument<'a>> {
        if declared.kind != ArgumentKind::Scalar {
            let checked_type = self.element_types.get(declared.name).map(Written::from);
            declared.ty = declared.ty.or(checked_type);
            return Some(SourceArgument { declared, constant: None });
        }
        let known = self.names.get(declared.name).unwrap_or(Known::of_type(Scalar::I32));
        declared.ty = declared.ty.or(known.ty);
        // A pointer can occur only in what is dropped or refused, such as a prefetch or a print.
        if declared.ty == Some(Written::Handle) {
            return None;
        }
        Some(SourceArgument { declared, constant: known.constant })
    }

    fn import(&mut self, source: Source<'a>) -> Result<()> {
        self.layouts.push(source.layout.clone());
        let kernel = translate(self.tree, source, &mut self.imported.warnings)?;
        self.imported.kernels.push(kernel);
        Ok(())
    }
}
