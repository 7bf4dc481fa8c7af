//! Building the kernel that an extraction describes.

use std::cell::RefCell;

use egg::Id;
use smallvec::SmallVec;
use sylvite_ir::{Expr, Rewrite, Rewriter, Site, Value, ValueMap};

use super::candidates::Reach;
use super::extract::Extraction;
use super::graph::ENode;

pub struct Elaboration<'e, 'g> {
    extraction: &'e Extraction<'g>,
    nodes: &'e ValueMap<Id>,
    reach: &'e ValueMap<Reach>,
    built: RefCell<Vec<Option<Value>>>,
}

impl<'e, 'g> Elaboration<'e, 'g> {
    pub fn new(extraction: &'e Extraction<'g>, nodes: &'e ValueMap<Id>, reach: &'e ValueMap<Reach>) -> Self {
        Elaboration { extraction, nodes, reach, built: vec![None; extraction.all.classes.len()].into() }
    }

    /// The chosen form of an old value. Merges are global, so that may read a variable which is not in scope
    /// wherever the value is; then the value keeps its own operation.
    fn replacement<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let class = self.extraction.all.position(self.nodes[old])?;
        self.extraction.all.classes[class].reach.covers(self.reach[old]).then(|| self.build(rewriter, class))
    }

    fn build<'b>(&self, rewriter: &Rewriter<'b>, root: usize) -> Expr<'b> {
        let built = |class: usize| self.built.borrow()[class].map(|value| rewriter.new.expr(value));
        let mut pending = SmallVec::<[usize; 8]>::new();
        loop {
            if let Some(done) = built(root) {
                return done;
            }
            let class = pending.pop().unwrap_or(root);
            let choice = self.extraction.choice(class);
            if let Some(&missing) = choice.operands.iter().find(|&&operand| built(operand).is_none()) {
                pending.extend([class, missing]);
                continue;
            }
            let operands: SmallVec<[Expr; 3]> = choice.operands.iter().filter_map(|&operand| built(operand)).collect();
            let new = match choice.node {
                ENode::Const(constant) => rewriter.new.constant(*constant),
                ENode::Leaf(value) => rewriter.value(*value),
                ENode::Op(op, ty, _) => rewriter.new.typed_op(*op, *ty, &operands),
            };
            self.built.borrow_mut()[class] = Some(new.value());
        }
    }
}

impl Rewrite for Elaboration<'_, '_> {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        self.replacement(site.rewriter, site.old)
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let class = self.extraction.all.position(self.nodes[old])?;
        matches!(self.extraction.choice(class).node, ENode::Const(_)).then(|| self.build(rewriter, class))
    }
}
