//! Finds the places in the input that each line of HLSL came from.
//!
//! Values keep their spans through the passes. But what a pass builds for a whole loop or branch, such as the code that
//! fills a tile, gets the span of that statement's header, which explains nothing. Such a value borrows the place of
//! something that it is computed from or, failing that, of something that uses it.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{GridLoop, Kernel, Node, Span, Stmt, StmtId, Value, ValueMap};

use super::touches::{Subject, is_control};
use crate::hlsl::Origin;

/// A line of the input, from 0, and a range of its UTF-16 units, which is how JavaScript counts.
pub type Position = (usize, usize, usize);

/// Finds the lines of spans in the input.
pub struct LineTable<'s> {
    source: &'s str,
    line_starts: Vec<usize>,
    is_ascii: bool,
}

impl<'s> LineTable<'s> {
    pub fn new(source: &'s str) -> LineTable<'s> {
        let mut line_starts = vec![0];
        line_starts.extend(source.match_indices('\n').map(|(newline, _)| newline + 1));
        LineTable { source, line_starts, is_ascii: source.is_ascii() }
    }

    /// The part of a span that is on its first line.
    pub fn position(&self, span: Span) -> Option<Position> {
        let range = span.range()?;
        let line = self.line_starts.partition_point(|&start| start <= range.start) - 1;
        let line_end = self.line_starts.get(line + 1).map_or(self.source.len(), |next| next - 1);
        let column = |offset: usize| {
            let before = self.source.get(self.line_starts[line]..offset)?;
            Some(if self.is_ascii { before.len() } else { before.encode_utf16().count() })
        };
        Some((line, column(range.start)?, column(range.end.min(line_end))?))
    }
}

/// The spans of a kernel's input that only frame its computation: its own, its loops', its branches' and its memories'.
pub fn headers_of(input: &Kernel) -> FxHashSet<Span> {
    let mut headers = FxHashSet::from_iter([Span::default(), input.span]);
    headers.extend(input.grid.blocks.iter().chain(&input.grid.threads).map(|grid_loop| grid_loop.span));
    headers.extend(input.memories().filter(|(_, memory)| !memory.space.is_argument()).map(|(_, memory)| memory.span));
    headers.extend(input.stmts().filter(|(_, stmt)| is_control(stmt)).map(|(id, _)| input.stmt_span(id)));
    headers
}

/// The places of the lines that a lowered kernel was printed as.
pub struct Places<'k> {
    kernel: &'k Kernel,
    headers: &'k FxHashSet<Span>,
    /// What each variable is computed from: a load's index, or the values that a loop or a branch gives it.
    sources: FxHashMap<Value, Vec<Value>>,
    /// The best place of each value, unless it has only a header.
    best: ValueMap<Option<Span>>,
    /// The values that have a line of their own. Any other is a part of its user's line.
    printed: FxHashSet<Value>,
}

impl<'k> Places<'k> {
    pub fn new(kernel: &'k Kernel, headers: &'k FxHashSet<Span>, lines: &[Origin]) -> Places<'k> {
        let printed = lines.iter().filter_map(|&line| if let Origin::Value(value) = line { Some(value) } else { None });
        let best = kernel.derive(|value, _| {
            // A leaf has the span of its first use, which says nothing of the others.
            let is_computed = matches!(kernel[value], Node::Op(..) | Node::Var);
            Some(kernel.span_of(value)).filter(|span| is_computed && !headers.contains(span))
        });
        let mut places = Places { kernel, headers, sources: sources_of(kernel), best, printed: printed.collect() };
        places.borrow_from_inputs();
        places.borrow_from_users();
        places
    }

    fn inputs(&self, value: Value) -> &[Value] {
        self.sources.get(&value).map_or(self.kernel[value].operands(), Vec::as_slice)
    }

    fn borrow_from_inputs(&mut self) {
        // A loop's variables come before the values that it gives them, so those take a second round.
        for value in self.kernel.values().chain(self.kernel.values()) {
            self.best[value] =
                self.best[value].or_else(|| self.inputs(value).iter().find_map(|&input| self.best[input]));
        }
    }

    fn borrow_from_users(&mut self) {
        let kernel = self.kernel;
        let mut lenders: Vec<(Value, Span)> = Vec::new();
        for (id, stmt) in kernel.stmts() {
            lenders.extend(
                self.of_stmt(id).into_iter().flat_map(|span| stmt.operands().into_iter().map(move |it| (it, span))),
            );
        }
        for value in kernel.values() {
            lenders.extend(
                self.best[value].into_iter().flat_map(|span| self.inputs(value).iter().map(move |&it| (it, span))),
            );
        }
        while let Some((value, span)) = lenders.pop() {
            if self.best[value].is_none() && matches!(kernel[value], Node::Op(..) | Node::Var) {
                self.best[value] = Some(span);
                lenders.extend(self.inputs(value).iter().map(|&input| (input, span)));
            }
        }
    }

    fn of_stmt(&self, id: StmtId) -> Option<Span> {
        let own = Some(self.kernel.stmt_span(id)).filter(|span| !self.headers.contains(span));
        own.or_else(|| self.kernel[id].operands().iter().rev().find_map(|&operand| self.best[operand]))
    }

    /// The places of a line. The first is that of the whole, and the rest those of its parts. Each comes with the
    /// subject whose history explains it, which stays the same when a place is borrowed.
    pub fn of_line(&self, line: Origin) -> IndexSet<(Span, Subject)> {
        let kernel = self.kernel;
        let subject_of = |value| Subject::Computation(kernel.span_of(value));
        let (whole, mut parts) = match line {
            Origin::Span(span) => ((span, Subject::Control(span)), Vec::new()),
            Origin::Value(value) => {
                let of_loop = |grid_loop: &GridLoop| (grid_loop.span, Subject::Control(grid_loop.span));
                let whole = match kernel[value] {
                    Node::BlockId(axis) => of_loop(&kernel.grid.blocks[axis as usize]),
                    Node::ThreadId(axis) => of_loop(&kernel.grid.threads[axis as usize]),
                    _ => (self.best[value].unwrap_or(kernel.span_of(value)), subject_of(value)),
                };
                (whole, self.inputs(value).to_vec())
            }
            Origin::Stmt(id) => {
                let own = kernel.stmt_span(id);
                let whole = if is_control(&kernel[id]) { own } else { self.of_stmt(id).unwrap_or(own) };
                ((whole, Subject::of_stmt(kernel, id)), kernel[id].operands().to_vec())
            }
        };
        let mut places = IndexSet::from([whole]);
        while let Some(part) = parts.pop() {
            if !self.printed.contains(&part) && kernel.op(part).is_some() {
                places.extend(self.best[part].map(|span| (span, subject_of(part))));
                parts.extend(kernel[part].operands());
            }
        }
        places.retain(|(span, _)| span.range().is_some());
        places
    }
}

fn sources_of(kernel: &Kernel) -> FxHashMap<Value, Vec<Value>> {
    let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for (_, stmt) in kernel.stmts() {
        let carried: &[Value] = match stmt {
            Stmt::For(for_loop) => &for_loop.carried,
            Stmt::DoWhile { carried, .. } => carried,
            _ => &[],
        };
        for variables in [stmt.results(), carried] {
            for (position, &variable) in variables.iter().enumerate() {
                let yielded = stmt.regions().into_iter().filter_map(|region| region.yields.get(position).copied());
                let inputs = if stmt.regions().is_empty() { stmt.operands().to_vec() } else { yielded.collect() };
                sources.insert(variable, inputs);
            }
        }
    }
    sources
}
