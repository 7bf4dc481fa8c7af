//! Finishing a kernel whose list of passes leaves the last lowerings to the compiler.
//!
//! A list need not name the passes that remove the [late features](Features::late), nor `word-loads`. If it names none
//! of them they run before printing, as they do in the standard order. A list that names any is taken at its word.

use std::borrow::Cow;

use sylvite_ir::{Kernel, Result};
use sylvite_passes::{Context, Feature, Features, Level, Options, Pass, Pipeline, Registry};

use crate::hlsl;

const WORD_LOADS: &str = "word-loads";

fn is_late(pass: &dyn Pass) -> bool {
    !(pass.contract().removes & Features::late()).is_empty() || pass.name() == WORD_LOADS
}

/// The kernel that `pipeline` has lowered, after whichever late passes it left out.
pub fn complete<'k>(lowered: &'k Kernel, pipeline: &Pipeline, options: &Options) -> Result<Cow<'k, Kernel>> {
    if pipeline.passes().iter().any(|&pass| is_late(pass)) {
        return Ok(Cow::Borrowed(lowered));
    }
    let unprintable = hlsl::unprintable(lowered, options);
    let lacks_other_passes = !(unprintable - Features::late()).is_empty();
    let has_wide_loads = Features::of(lowered).contains(Feature::Vectors);
    if lacks_other_passes || has_wide_loads {
        return Ok(Cow::Borrowed(lowered));
    }
    let registry = Registry::default();
    let rest = if unprintable.is_empty() {
        registry.pipeline([WORD_LOADS])?
    } else {
        // The passes after the late ones steer their output round the faults of the shader compiler.
        let standard = registry.standard(Level::O0);
        standard.skip(standard.passes().iter().take_while(|&&pass| !is_late(pass)).count())
    };
    rest.run(lowered.clone(), &mut Context::new(options), |_| Ok(())).map(Cow::Owned)
}
