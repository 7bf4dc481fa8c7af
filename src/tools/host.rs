//! A host for a whole pipeline. It follows the steps of a [`PipelineInfo`], and knows nothing else of Halide.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sylvite_ir::interp::{Buffer, Dispatch};
use sylvite_ir::limits::MAX_BLOCKS;
use sylvite_ir::{Const, Error, Result, Scalar};

use crate::reflect::{Formula, HostStep, LaunchInfo, scalar_named};

/// The most elements in a buffer, as in Direct3D's typed views.
pub const MAX_ELEMENTS: u64 = 1 << 27;

/// The buffers and the named values of a running pipeline.
#[derive(Default)]
pub struct Host {
    pub buffers: BTreeMap<String, Buffer>,
    pub values: FxHashMap<String, Const>,
}

/// A launch whose formulas have been worked out.
pub struct Launch<'l> {
    pub entry: &'l str,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    pub scalars: BTreeMap<String, Const>,
    pub buffers: BTreeMap<String, Buffer>,
}

impl Launch<'_> {
    /// An empty dispatch, with this launch's counts and arguments put in.
    pub fn into_dispatch(self, mut dispatch: Dispatch) -> Dispatch {
        (dispatch.blocks, dispatch.threads) = (self.blocks, self.threads);
        (dispatch.scalars, dispatch.buffers) = (self.scalars, self.buffers);
        dispatch
    }
}

/// Runs a launch, and gives back its buffers.
pub type Device<'d, E> = dyn FnMut(Launch) -> Result<BTreeMap<String, Buffer>, E> + 'd;

impl Host {
    /// Gives the pipeline a buffer whose elements lie densely, from coordinate 0 on.
    pub fn add_argument(&mut self, name: &str, buffer: Buffer) {
        let mut stride = 1;
        for (dimension, &extent) in buffer.shape.iter().enumerate() {
            for (field, value) in [("min", 0), ("extent", extent.into()), ("stride", stride)] {
                self.values.insert(format!("{name}.{field}.{dimension}"), Const::int(Scalar::I32, value));
            }
            stride = stride.saturating_mul(extent.into());
        }
        self.buffers.insert(name.into(), buffer);
    }

    pub fn run<E: From<Error>>(&mut self, steps: &[HostStep], device: &mut Device<E>) -> Result<(), E> {
        for step in steps {
            match step {
                HostStep::Let { name, value } | HostStep::Set { name, value } => {
                    self.values.insert(name.clone(), self.evaluate(value)?);
                }
                HostStep::Read { name, ty, buffer, index } => {
                    self.values.insert(name.clone(), self.read(scalar_named(ty)?, buffer, index)?);
                }
                HostStep::Check { condition, message, details } => self.check(condition, message, details)?,
                HostStep::Allocate { name, ty, extents } => self.allocate(name, ty, extents)?,
                HostStep::Launch(info) => {
                    if let Some(launch) = self.prepare(info)? {
                        self.buffers.extend(device(launch)?);
                    }
                }
                HostStep::If { condition, then, otherwise } => {
                    self.run(if self.number(condition)? != 0 { then } else { otherwise }, device)?;
                }
                HostStep::For { name, min, extent, steps } => {
                    let min = self.number(min)?;
                    for index in min..min + self.number(extent)? {
                        self.values.insert(name.clone(), Const::int(Scalar::I32, index));
                        self.run(steps, device)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn evaluate(&self, formula: &Formula) -> Result<Const> {
        formula.evaluate(&|name| self.values.get(name).copied())
    }

    fn number(&self, formula: &Formula) -> Result<i128> {
        self.evaluate(formula).map(Const::as_int)
    }

    /// An `i32` that counts something, and so is 0 if it is negative.
    fn count(&self, formula: &Formula) -> Result<u32> {
        Ok(self.number(formula)?.try_into().unwrap_or(0))
    }

    fn counts(&self, [x, y, z]: &[Formula; 3]) -> Result<[u32; 3]> {
        Ok([self.count(x)?, self.count(y)?, self.count(z)?])
    }

    fn read(&self, ty: Scalar, buffer: &str, index: &Formula) -> Result<Const> {
        let bytes = &self.buffers.get(buffer).ok_or_else(|| no_buffer(buffer))?.bytes;
        let mut elements = bytes.chunks_exact(ty.bytes() as usize);
        let element = usize::try_from(self.number(index)?).ok().and_then(|index| elements.nth(index));
        Ok(element.map_or(Const::int(ty, 0), |bytes| Const::from_bytes(ty, bytes)))
    }

    fn check(&self, condition: &Formula, message: &str, details: &[(String, Formula)]) -> Result<()> {
        if self.number(condition)? != 0 {
            return Ok(());
        }
        let mut figures = Vec::new();
        for (label, formula) in details {
            let value = self.evaluate(formula)?;
            figures.push(format!("{label} {}", value.decimal().unwrap_or_else(|| value.to_string())));
        }
        let figures = if figures.is_empty() { String::new() } else { format!(" ({})", figures.join(", ")) };
        let error = Error::new(format!("the pipeline refuses its arguments: {message}{figures}"));
        Err(error.with_help("Halide numbers dimensions from the innermost, which is the last of NumPy's"))
    }

    fn allocate(&mut self, name: &str, ty: &str, extents: &[Formula]) -> Result<()> {
        let shape: Vec<u32> = extents.iter().map(|extent| self.count(extent)).collect::<Result<_>>()?;
        let elements = shape.iter().fold(1u64, |product, &extent| product.saturating_mul(extent.into()));
        if elements > MAX_ELEMENTS {
            let error = Error::new(format!("`{name}` needs {elements} elements, and a buffer holds {MAX_ELEMENTS}"));
            return Err(error.with_help("run the pipeline on smaller arguments"));
        }
        // Direct3D has no empty buffers.
        let bytes = vec![0; elements.max(1) as usize * scalar_named(ty)?.bytes() as usize];
        self.buffers.insert(name.into(), Buffer::from_bytes(bytes, shape));
        Ok(())
    }

    /// Takes the launch's buffers out of the host. `None` if it has no threads.
    fn prepare<'l>(&mut self, info: &'l LaunchInfo) -> Result<Option<Launch<'l>>> {
        let (entry, blocks, threads) = (&info.entry, self.counts(&info.blocks)?, self.counts(&info.threads)?);
        if blocks.contains(&0) || threads.contains(&0) {
            return Ok(None);
        }
        if let Some(count) = blocks.iter().find(|&&count| count > MAX_BLOCKS) {
            let message = format!("`{entry}` has {count} blocks on an axis, and Direct3D 12 allows {MAX_BLOCKS}");
            return Err(Error::new(message).with_help("use a larger tile, or split the loop over two block dimensions"));
        }
        let mut scalars = BTreeMap::new();
        for (name, formula) in &info.constants {
            scalars.insert(name.clone(), self.evaluate(formula)?);
        }
        let mut buffers = BTreeMap::new();
        for name in &info.buffers {
            let buffer = self.buffers.remove(name).ok_or_else(|| no_buffer(name))?;
            buffers.insert(name.clone(), buffer);
        }
        Ok(Some(Launch { entry, blocks, threads, shared_bytes: self.count(&info.shared_bytes)?, scalars, buffers }))
    }
}

fn no_buffer(name: &str) -> Error {
    Error::new(format!("there is no buffer `{name}`"))
}
