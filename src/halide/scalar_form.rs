//! A kernel without vectors, for the steps of the importer that reason about single elements.

use sylvite_ir::{Kernel, Result};
use sylvite_passes::{Context, Options, Registry};

/// The kernel with a statement for each lane. Memories keep their names, and statements their spans.
pub(super) fn scalarized(kernel: &Kernel) -> Result<Kernel> {
    kernel.verify()?;
    let pipeline = Registry::default().pipeline(["scalarize"])?;
    pipeline.run(kernel.clone(), &mut Context::new(&Options::default()), |_| Ok(()))
}
