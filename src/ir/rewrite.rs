//! Turning one kernel into another. The traversal is here, so that a pass says only what it changes.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::{Builder, Expr, Kernel, Loop, Node, Op, Place, Region, Result, Size, Stmt, StmtId, Type, Value, ValueMap};

/// An operation of the old kernel whose operands have been rewritten.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Site<'s, 'b> {
    /// The value in the old kernel, for looking up analyses.
    pub old: Value,
    /// Its operation.
    pub op: Op,
    /// Its type in the old kernel.
    pub ty: Type,
    /// Its operands in the new kernel.
    pub operands: &'s [Expr<'b>],
    /// The rewrite that this is part of.
    pub rewriter: &'s Rewriter<'b>,
}

/// What a pass changes. Each method's default copies. To refuse a kernel, call [`Builder::fail`].
#[expect(unused_variables, reason = "the defaults name their parameters for the documentation")]
pub trait Rewrite {
    /// Runs before anything else. The place to change memories and arguments, and to add a prologue.
    fn begin(&self, rewriter: &Rewriter) {}

    /// The new type of constants and variables of an old type. Integer constants keep their number.
    fn retype(&self, ty: Type) -> Type {
        ty
    }

    /// The replacement for a leaf that is not a variable.
    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        None
    }

    /// The replacement for an operation.
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        None
    }

    /// Builds whatever replaces a statement, and [binds](Rewriter::bind) its results.
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        rewriter.copy(id);
    }
}

impl Kernel {
    /// The kernel as `rewrite` changes it. Replacements inherit the names and spans of what they replace.
    pub fn rewrite(&self, rewrite: &dyn Rewrite) -> Result<Kernel> {
        self.rebuild(rewrite, |rewriter| _ = rewriter.inline(self.body()))
    }

    /// The kernel with each operation replaced by what `replace` returns for it, if anything.
    ///
    /// ```
    /// use sylvite_ir::{Op, parse};
    ///
    /// let kernel = &parse("syl 1 kernel k(out: buffer<i32>, n: i32) { out[0] = n * 2 }")?[0];
    /// let doubled = kernel.rewrite_ops(|site| match (site.op, site.operands) {
    ///     (Op::Mul, &[a, b]) if b.as_int() == Some(2) => Some(a + a),
    ///     _ => None,
    /// })?;
    /// assert!(doubled.to_string().contains("out[0] = n + n"));
    /// # Ok::<(), sylvite_ir::Error>(())
    /// ```
    pub fn rewrite_ops(&self, replace: impl for<'b> Fn(Site<'_, 'b>) -> Option<Expr<'b>>) -> Result<Kernel> {
        struct Ops<F>(F);
        impl<F: for<'b> Fn(Site<'_, 'b>) -> Option<Expr<'b>>> Rewrite for Ops<F> {
            fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
                self.0(site)
            }
        }
        self.rewrite(&Ops(replace))
    }

    /// The kernel whose body `build` makes, for a pass that walks the statements itself to carry state along.
    pub fn rewrite_body(&self, build: impl FnOnce(&Rewriter)) -> Result<Kernel> {
        struct Unchanged;
        impl Rewrite for Unchanged {}
        self.rebuild(&Unchanged, build)
    }

    fn rebuild(&self, rewrite: &dyn Rewrite, build: impl FnOnce(&Rewriter)) -> Result<Kernel> {
        let new = Builder::like(self);
        let rewriter =
            Rewriter { old: self, new: &new, rewrite, values: self.value_map(None).into(), log: RefCell::default() };
        let dynamic = self.memories().filter(|(_, memory)| matches!(memory.size, Size::Dynamic(_)));
        // Old handles mean nothing in the new kernel. `begin` may change the arguments that sizes are computed from.
        for (id, _) in dynamic.clone() {
            new.edit_memory(id, |memory| memory.size = Size::Unknown);
        }
        rewrite.begin(&rewriter);
        for (id, memory) in dynamic {
            if let Size::Dynamic(size) = memory.size
                && new.kernel()[id].size == Size::Unknown
            {
                let size = rewriter.value(size).value;
                new.edit_memory(id, |memory| memory.size = Size::Dynamic(size));
            }
        }
        build(&rewriter);
        new.finish()
    }
}

/// A rewrite under way: the old kernel, the new one, and which new value stands for each old one.
/// Memories and scalar arguments have the same handles in both.
pub struct Rewriter<'b> {
    /// The kernel being read.
    pub old: &'b Kernel,
    /// The kernel being built.
    pub new: &'b Builder,
    rewrite: &'b dyn Rewrite,
    values: RefCell<ValueMap<Option<Value>>>,
    /// The old values in the order they were mapped, each with what it stood for until then, so that a scope can undo its own.
    log: RefCell<Vec<(Value, Option<Value>)>>,
}

impl<'b> Rewriter<'b> {
    /// The new value for an old one, rewritten on first demand.
    pub fn value(&self, root: Value) -> Expr<'b> {
        // A chain of values can be as long as the input, so this keeps its own stack of those that wait for operands.
        let mut pending = SmallVec::<[Value; 16]>::new();
        let mut operands = SmallVec::<[Expr; 4]>::new();
        loop {
            if let Some(new) = self.mapped(root) {
                return new;
            }
            let value = pending.last().copied().unwrap_or(root);
            let already_pending = pending.len();
            operands.clear();
            for &operand in self.old[value].operands().iter().rev() {
                match self.mapped(operand) {
                    Some(new) => operands.push(new),
                    None => pending.push(operand),
                }
            }
            if pending.len() == already_pending {
                pending.pop();
                operands.reverse();
                if self.mapped(value).is_none() {
                    self.bind(value, self.translate(value, &operands));
                }
            }
        }
    }

    /// The new values for several old ones.
    pub fn values(&self, old: &[Value]) -> Vec<Expr<'b>> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    /// The new place for an old one.
    pub fn place(&self, old: &Place) -> Place {
        Place {
            memory: old.memory,
            coordinates: old.coordinates.iter().map(|&index| self.value(index).value).collect(),
            predicate: old.predicate.map(|predicate| self.value(predicate).value),
        }
    }

    /// Makes `new` stand for `old` from here on.
    pub fn bind(&self, old: Value, new: Expr) {
        if let Some(name) = &self.old.labels[old].name {
            new.named(name.clone());
        }
        let previous = self.values.borrow_mut()[old].replace(new.value);
        self.log.borrow_mut().push((old, previous));
    }

    /// Binds each old value to the new one at its position.
    pub fn bind_all(&self, old: &[Value], new: &[Expr]) {
        for (&old, &new) in old.iter().zip(new) {
            self.bind(old, new);
        }
    }

    /// Binds an old variable to a new one.
    pub fn fresh(&self, old: Value) -> Expr<'b> {
        let new = self.new.var(self.rewrite.retype(self.old.ty(old)));
        self.bind(old, new);
        new
    }

    /// Runs `inside`, then forgets what it bound and rewrote, so that the same code can be rewritten again differently.
    /// A value that it bound anew stands for what it did before.
    pub fn scoped<T>(&self, inside: impl FnOnce() -> T) -> T {
        let mark = self.log.borrow().len();
        let result = inside();
        for (old, previous) in self.log.borrow_mut().drain(mark..).rev() {
            self.values.borrow_mut()[old] = previous;
        }
        result
    }

    /// Rewrites a region's statements into the open region, and returns what it yields.
    pub fn inline(&self, region: &Region) -> Vec<Expr<'b>> {
        self.each_stmt(region, |id| self.rewrite.stmt(self, id))
    }

    /// Calls `visit` on each of a region's own statements, with its span set, and returns what the region yields.
    pub fn each_stmt(&self, region: &Region, mut visit: impl FnMut(StmtId)) -> Vec<Expr<'b>> {
        for &id in &region.stmts {
            let outer = self.new.set_span(self.old.stmt_span(id));
            visit(id);
            self.new.set_span(outer);
        }
        self.values(&region.yields)
    }

    /// Copies a statement, rewriting its operands and the statements inside it.
    pub fn copy(&self, id: StmtId) {
        self.copy_with(id, |region| self.inline(region));
    }

    /// Copies a memory access to another place, which is given in terms of the new kernel.
    pub fn copy_at(&self, id: StmtId, place: Place) {
        let old_stmt = &self.old[id];
        let mut stmt = old_stmt.clone();
        let defines = |value: Value| old_stmt.results().contains(&value) || old_stmt.parameters().contains(&value);
        stmt.map_values(|old| if defines(old) { self.fresh(old) } else { self.value(old) }.value);
        for region in stmt.regions_mut() {
            *region = self.new.region(|| self.values(&region.yields));
        }
        if let Some(old_place) = stmt.place_mut() {
            *old_place = place;
        }
        self.new.push(stmt);
    }

    /// Copies a statement. `fill` builds the inside of each of its regions and returns what that yields.
    pub fn copy_with(&self, id: StmtId, mut fill: impl FnMut(&'b Region) -> Vec<Expr<'b>>) {
        let b = self.new;
        let mut region = |old: &'b Region| b.region(|| fill(old));
        match &self.old[id] {
            Stmt::If { condition, then, otherwise, results } => {
                self.bind_all(results, &b.branch(self.value(*condition), region(then), region(otherwise)));
            }
            Stmt::For(Loop { index, start, end, carried, initial, body, results }) => {
                let (start, end, initial) = (self.value(*start), self.value(*end), self.values(initial));
                let index = self.fresh(*index);
                let carried: Vec<_> = carried.iter().map(|&var| self.fresh(var)).zip(initial).collect();
                self.bind_all(results, &b.repeat(index, start, end, &carried, region(body)));
            }
            Stmt::DoWhile { carried, initial, body, results } => {
                let initial = self.values(initial);
                let carried: Vec<_> = carried.iter().map(|&var| self.fresh(var)).zip(initial).collect();
                self.bind_all(results, &b.do_while(&carried, region(body)));
            }
            Stmt::Update { place, old, body } => {
                b.push(Stmt::Update { place: self.place(place), old: self.fresh(*old).value, body: region(body) });
            }
            simple => {
                let mut stmt = simple.clone();
                stmt.map_values(|old| {
                    let new = if simple.results().contains(&old) { self.fresh(old) } else { self.value(old) };
                    new.value
                });
                b.push(stmt);
            }
        }
    }

    fn mapped(&self, old: Value) -> Option<Expr<'b>> {
        self.values.borrow()[old].map(|new| self.new.expr(new))
    }

    fn keep_types(&self, old: &[Value], new: &[Expr]) -> bool {
        let kernel = self.new.kernel();
        old.iter().zip(new).all(|(&old, new)| self.old.ty(old) == kernel.ty(new.value))
    }

    fn translate(&self, old: Value, operands: &[Expr<'b>]) -> Expr<'b> {
        let (b, ty) = (self.new, self.old.ty(old));
        let new_ty = self.rewrite.retype(ty);
        let outer = b.set_span(self.old.span_of(old));
        let replaced = match self.old[old] {
            // After a failure, stop the kernel from growing.
            _ if b.has_failed() => Some(b.var(new_ty)),
            Node::Op(op, _) => self.rewrite.op(Site { old, op, ty, operands, rewriter: self }),
            Node::Var => None,
            _ => self.rewrite.leaf(self, old),
        };
        let new = replaced.unwrap_or_else(|| match self.old[old] {
            // Most operations are as they were, and need no second check.
            Node::Op(op, ref given) if op.is_lanewise() && new_ty == ty && self.keep_types(given, operands) => {
                b.folded(op, ty, operands)
            }
            Node::Op(op, _) if op.needs_type() => b.typed_op(op, new_ty, operands),
            Node::Op(op, _) => b.op(op, operands),
            Node::Const(constant) if new_ty == ty => b.constant(constant),
            Node::Const(constant) => b.int(new_ty, constant.as_int()),
            Node::Uniform(id) => b.uniform(id),
            Node::BlockId(axis) => b.block_id(axis),
            Node::ThreadId(axis) => b.thread_id(axis),
            Node::ThreadCount(axis) => b.requested_threads(axis),
            // Nothing has defined it. The verifier will say so.
            Node::Var => b.var(new_ty),
        });
        b.set_span(outer);
        new
    }
}
