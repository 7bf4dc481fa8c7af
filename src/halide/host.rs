//! Walks host code, noting what it says about names, and imports each kernel that it meets.

use rustc_hash::FxHashSet;
use sylvite_ir::{Error, Kernel, Result, Scalar, Span};

use super::element_types::ElementTypes;
use super::entry_names::EntryNames;
use super::known::{Known, Names, define};
use super::survey::survey;
use super::syntax::{Argument, ArgumentKind, BlockId, Loop, Stmt, StmtKind, Tree, Written, recurse};
use super::translate::{Source, SourceArgument, translate};
use super::version::{HalideVersion, detect};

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
    let mut host = Host {
        tree,
        version,
        names: Names::default(),
        element_types: ElementTypes::default(),
        entry_names: EntryNames::default(),
        imported: Imported::default(),
    };
    host.block(tree.root)?;
    // Warnings of one kind share their advice.
    let mut advice_given = FxHashSet::default();
    host.imported.warnings.retain(|warning| advice_given.insert(warning.help.clone()));
    Ok(host.imported)
}

struct Host<'a> {
    tree: &'a Tree<'a>,
    /// `None` until a kernel needs it, since only printed loops are ambiguous.
    version: Option<HalideVersion>,
    names: Names<'a>,
    element_types: ElementTypes<'a>,
    entry_names: EntryNames,
    imported: Imported,
}

impl<'a> Host<'a> {
    fn block(&mut self, block: BlockId) -> Result<()> {
        let outer_names = self.names.mark();
        for stmt in &self.tree[block] {
            recurse(|| self.stmt(stmt))?;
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
            StmtKind::Loop(ref outermost) if outermost.kind.is_gpu() => self.printed_kernel(stmt, outermost)?,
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
        let layout = survey(self.tree, &mut self.names, body, version)?.layout;
        let mut arguments = Vec::new();
        for argument in declared {
            arguments.push(SourceArgument { declared: argument.clone(), constant: None });
        }
        self.import(Source { entry: entry.to_owned(), span, body, version, layout, arguments, is_exact: true })
    }

    /// A kernel as Halide prints it: just a loop nest, from which its name and arguments follow.
    fn printed_kernel(&mut self, stmt: &'a Stmt<'a>, outermost: &Loop) -> Result<()> {
        let span = stmt.span;
        let version = self.version(span)?;
        let body = std::slice::from_ref(stmt);
        let surveyed = survey(self.tree, &mut self.names, body, version)?;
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
        let entry = self.entry_names.claim(outermost.name);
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
        let kernel = translate(self.tree, source, &mut self.imported.warnings)?;
        self.imported.kernels.push(kernel);
        Ok(())
    }
}
