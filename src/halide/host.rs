//! Walks host code, noting what it says about names, and imports each kernel that it meets.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Error, Result, Scalar, Span};

use super::Imported;
use super::element_types::ElementTypes;
use super::known::{Known, Names, define};
use super::survey::survey;
use super::syntax::{Argument, ArgumentKind, BlockId, Loop, Stmt, StmtKind, Tree, Written, recurse};
use super::translate::{Source, translate};
use super::version::{HalideVersion, detect};

/// Up to this length, the `std::sort` of GCC's library is an insertion sort, which keeps ties in order.
const STABLY_SORTED: usize = 16;

pub(super) fn find_kernels(tree: &Tree, version: Option<HalideVersion>) -> Result<Imported> {
    let mut host = Host {
        tree,
        version,
        names: Names::default(),
        elements: ElementTypes::default(),
        entries: EntryNames::default(),
        imported: Imported::default(),
    };
    host.block(tree.root)?;
    // Warnings of one kind share their advice.
    let mut kinds = FxHashSet::default();
    host.imported.warnings.retain(|warning| kinds.insert(warning.help.clone()));
    Ok(host.imported)
}

struct Host<'a> {
    tree: &'a Tree<'a>,
    version: Option<HalideVersion>,
    names: Names<'a>,
    elements: ElementTypes<'a>,
    entries: EntryNames,
    imported: Imported,
}

impl<'a> Host<'a> {
    fn block(&mut self, block: BlockId) -> Result<()> {
        let mark = self.names.mark();
        recurse(|| self.tree[block].iter().try_for_each(|stmt| self.stmt(stmt)))?;
        self.names.restore(mark);
        Ok(())
    }

    fn stmt(&mut self, stmt: &'a Stmt<'a>) -> Result<()> {
        match stmt.kind {
            StmtKind::Let(name, value) => define(self.tree, &mut self.names, name, value, false),
            StmtKind::Allocate(ref allocate) => {
                self.elements.learn_from_allocation(allocate);
                self.names.bind(allocate.name, Known { ty: Some(allocate.element), ..Known::default() });
            }
            StmtKind::Assert(condition, message) => {
                self.elements.learn_from(self.tree, condition);
                self.elements.learn_from(self.tree, message);
            }
            StmtKind::Evaluate(value) => self.elements.learn_from(self.tree, value),
            StmtKind::Store(_) => {}
            StmtKind::If { then, otherwise, .. } => {
                self.block(then)?;
                otherwise.map_or(Ok(()), |block| self.block(block))?;
            }
            StmtKind::Loop(ref outermost) if outermost.kind.is_gpu() => self.printed_kernel(stmt, outermost)?,
            StmtKind::Loop(Loop { name, body, .. }) => {
                let mark = self.names.mark();
                self.names.bind(name, Known::of_type(Scalar::I32));
                self.block(body)?;
                self.names.restore(mark);
            }
            StmtKind::Atomic { body, .. }
            | StmtKind::Stage { body, .. }
            | StmtKind::Scope(body)
            | StmtKind::Task(body) => self.block(body)?,
            StmtKind::Kernel { entry, ref arguments, body } => {
                let (body, version) = (&self.tree[body], HalideVersion::V21);
                let grid = survey(self.tree, &mut self.names, body, version)?.grid;
                let arguments = arguments.iter().map(|argument| (argument.clone(), None)).collect();
                let (entry, span) = (entry.to_owned(), stmt.span);
                self.add(Source { entry, span, body, version, grid, arguments, is_exact: true })?;
            }
        }
        Ok(())
    }

    /// A kernel as Halide prints it: just a loop nest, from which its name and arguments follow.
    fn printed_kernel(&mut self, stmt: &'a Stmt<'a>, outermost: &Loop) -> Result<()> {
        let version = self.version(stmt.span)?;
        let body = std::slice::from_ref(stmt);
        let found = survey(self.tree, &mut self.names, body, version)?;
        let arguments: Vec<_> = found.free.into_values().filter_map(|argument| self.complete(argument)).collect();
        if arguments.len() > STABLY_SORTED {
            let message = format!("the text does not fix the order of this kernel's {} arguments", arguments.len());
            self.imported.warnings.push(Error::new(message).at(stmt.span).with_help(
                "bind them in the order that `--reflect` reports; for Halide's own runtime, use `sylvite halide`",
            ));
        }
        let entry = self.entries.claim(outermost.name);
        self.add(Source { entry, span: stmt.span, body, version, grid: found.grid, arguments, is_exact: false })
    }

    fn version(&mut self, place: Span) -> Result<HalideVersion> {
        match self.version {
            Some(version) => Ok(version),
            None => Ok(*self.version.insert(detect(self.tree, place)?)),
        }
    }

    /// Adds what host code knows of an argument: its type, and its value if that is constant.
    fn complete(&self, mut argument: Argument<'a>) -> Option<(Argument<'a>, Option<i32>)> {
        if argument.kind != ArgumentKind::Scalar {
            argument.ty =
                argument.ty.or(self.elements.get(argument.name).map(|element| Written::Value(element.into())));
            return Some((argument, None));
        }
        let known = self.names.get(argument.name).unwrap_or(Known::of_type(Scalar::I32));
        argument.ty = argument.ty.or(known.ty);
        // A pointer can occur only in what is dropped or refused, such as a prefetch or a print.
        (argument.ty != Some(Written::Handle)).then_some((argument, known.constant))
    }

    fn add(&mut self, source: Source<'a>) -> Result<()> {
        let kernel = translate(self.tree, source, &mut self.imported.warnings)?;
        self.imported.kernels.push(kernel);
        Ok(())
    }
}

/// Names entry points as Halide does in a process that compiles one pipeline.
#[derive(Default)]
struct EntryNames {
    /// How often each name has been asked for.
    requests: FxHashMap<String, u32>,
    taken: FxHashSet<String>,
}

impl EntryNames {
    fn claim(&mut self, outermost_loop: &str) -> String {
        let stem = outermost_loop.replace('$', "_");
        let requests = self.requests.entry(stem.clone()).or_default();
        loop {
            let name = if *requests == 0 {
                identifier(&format!("kernel_{outermost_loop}"))
            } else {
                identifier(&format!("kernel_{stem}${requests}"))
            };
            *requests += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// A name as Halide spells it in C and in shaders.
pub(crate) fn identifier(name: &str) -> String {
    let mut text = String::from(if name.starts_with(|c: char| c.is_ascii_alphanumeric()) { "_" } else { "" });
    for byte in name.bytes() {
        match byte {
            b'.' | b'_' => text.push('_'),
            b'$' => text.push_str("__"),
            _ if byte.is_ascii_alphanumeric() => text.push(byte.into()),
            _ => text.push_str("___"),
        }
    }
    text
}
