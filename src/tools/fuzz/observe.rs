//! Finding out what a value comes to when a case runs.

use std::cell::OnceCell;

use sylvite_ir::interp::{self, Buffer};
use sylvite_ir::{Const, Expr, Memory, MemoryId, Place, Rewrite, Rewriter, Scalar, Site, Size, Space, StmtId, Value};

use super::case::Case;

const PROBE: &str = "observed value";

/// What a scalar operation or result last came to, in any thread. Zero if no thread got to it.
pub fn observe(case: &Case, value: Value) -> Option<Const> {
    let ty = case.kernel.ty(value).scalar;
    let probed = case.kernel.rewrite(&Probe { value, buffer: OnceCell::new() }).ok()?;
    let mut outputs = case.inputs.clone();
    outputs.buffers.insert(PROBE.into(), Buffer::of([Const::int(ty, 0)]));
    probed.verify().and_then(|()| interp::run(&probed, &mut outputs)).ok()?;
    outputs.buffers[PROBE].elements(ty).next()
}

struct Probe {
    value: Value,
    buffer: OnceCell<MemoryId>,
}

impl Probe {
    fn record<'b>(&self, new: Expr<'b>) -> Expr<'b> {
        let b = new.builder();
        let buffer =
            self.buffer.get_or_init(|| b.add_memory(Memory::new(PROBE, Space::Buffer, new.scalar(), Size::Unknown)));
        b.store(Place::new(*buffer, b.int(Scalar::I32, 0)), new);
        new
    }
}

impl Rewrite for Probe {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        (site.old == self.value).then(|| self.record(site.rewriter.new.typed_op(site.op, site.ty, site.operands)))
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        rewriter.copy(id);
        if rewriter.old[id].results().contains(&self.value) {
            self.record(rewriter.value(self.value));
        }
    }
}
