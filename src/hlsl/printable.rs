//! What the printer can write.

use sylvite_ir::{Error, Kernel, Node, Op, Region, Result, Stmt, Value, WordView};
use sylvite_passes::{Bindings, Feature, Features, Options};

/// The most words that one instruction loads.
const WIDEST_LOAD: u16 = 4;

/// The features of a kernel that must be lowered before it can be printed.
pub fn unprintable(kernel: &Kernel, options: &Options) -> Features {
    let features = Features::of(kernel) - options.native();
    if features.contains(Feature::Vectors) && has_only_wide_loads(kernel) {
        return features - Features::new(&[Feature::Vectors]);
    }
    features
}

pub fn check(kernel: &Kernel, options: &Options) -> Result<()> {
    let features = unprintable(kernel, options);
    if !features.is_empty()
        && let Some((feature, span)) = features.find_in(kernel)
    {
        let error = Error::new(format!("the printer cannot write {feature}"));
        return Err(error
            .with_help("run the pass that lowers them; `sylvite passes` lists what each removes")
            .at(span));
    }
    for (_, memory) in kernel.memories() {
        if memory.words.is_some() && options.bindings != Bindings::Native {
            let message = format!("`{}` is a raw or constant buffer, which Halide's runtime cannot bind", memory.name);
            return Err(Error::new(message).with_help("pass --bindings native").at(memory.span));
        }
    }
    Ok(())
}

/// Whether every use of vectors is a wide load from a raw buffer, or takes one lane from such a load.
fn has_only_wide_loads(kernel: &Kernel) -> bool {
    let is_vector = |value: &Value| kernel.ty(*value).is_vector();
    let yields_vector = |region: &&Region| region.yields.iter().any(is_vector);
    for (_, stmt) in kernel.stmts() {
        let has_vectors = stmt.operands().iter().any(is_vector) || stmt.regions().iter().any(yields_vector);
        if has_vectors && !is_wide_load(kernel, stmt) {
            return false;
        }
    }
    for value in kernel.values() {
        let Some((op, operands)) = kernel.op(value) else { continue };
        let is_printable = match op {
            Op::Ramp => is_vector(&value) && !is_vector(&operands[0]),
            Op::Shuffle => !is_vector(&value) && is_vector(&operands[0]) && kernel[operands[0]] == Node::Var,
            _ => op.is_lanewise() && !is_vector(&value) && !operands.iter().any(is_vector),
        };
        if !is_printable {
            return false;
        }
    }
    true
}

fn is_wide_load(kernel: &Kernel, stmt: &Stmt) -> bool {
    let Stmt::Load { result, place, .. } = stmt else { return false };
    let Some((Op::Ramp, &[_, stride])) = kernel.op(place.index()) else { return false };
    let is_raw = kernel[place.memory].words == Some(WordView::Raw);
    is_raw && kernel.as_int(stride) == Some(4) && kernel.ty(*result).lanes <= WIDEST_LOAD
}
