//! Building the kernel that a DAG describes.

use std::cell::RefCell;

use smallvec::SmallVec;
use sylvite_ir::{Expr, Rewrite, Rewriter, Site, Value, ValueMap};

use super::dag::{Dag, Kind, NodeId};

pub struct Elaboration<'e> {
    dag: &'e Dag,
    /// The node that stands for each old value, where one can.
    replacements: &'e ValueMap<Option<NodeId>>,
    built: RefCell<Vec<Option<Value>>>,
}

impl<'e> Elaboration<'e> {
    pub fn new(dag: &'e Dag, replacements: &'e ValueMap<Option<NodeId>>) -> Self {
        Elaboration { dag, replacements, built: vec![None; dag.nodes.len()].into() }
    }

    fn build<'b>(&self, rewriter: &Rewriter<'b>, root: NodeId) -> Expr<'b> {
        let built = |node: NodeId| self.built.borrow()[node].map(|value| rewriter.new.expr(value));
        let mut pending = SmallVec::<[NodeId; 8]>::new();
        loop {
            if let Some(done) = built(root) {
                return done;
            }
            let id = pending.pop().unwrap_or(root);
            let node = &self.dag.nodes[id];
            if let Some(&missing) = node.operands.iter().find(|&&operand| built(operand).is_none()) {
                pending.extend([id, missing]);
                continue;
            }
            let operands: SmallVec<[Expr; 3]> = node.operands.iter().filter_map(|&operand| built(operand)).collect();
            let new = match node.kind {
                Kind::Const(constant) => rewriter.new.constant(constant),
                Kind::Leaf(value) => rewriter.value(value),
                Kind::Op(op) => rewriter.new.typed_op(op, node.ty, &operands),
                Kind::Same => operands[0],
            };
            self.built.borrow_mut()[id] = Some(new.value());
        }
    }
}

impl Rewrite for Elaboration<'_> {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        self.replacements[site.old].map(|node| self.build(site.rewriter, node))
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        self.replacements[old].map(|node| self.build(rewriter, node))
    }
}
