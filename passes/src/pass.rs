//! What a pass is.

use std::collections::BTreeMap;

use sylvite_ir::{Kernel, Result};

use crate::{Feature, Features, Options, Remarks};

/// What a pass needs and does, in terms of [`Feature`](crate::Feature)s. The manager holds it to this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contract {
    /// What must be gone before it runs.
    pub after: Features,
    /// What is gone once it has run, unless the target has it natively.
    pub removes: Features,
    /// What it may add.
    pub introduces: Features,
    /// What it has work to do on. If this is not empty and the kernel has none of it, the pass is skipped.
    pub only_for: Features,
    /// What it replaces by formulas that only approximate it. It may change no other result.
    ///
    /// Only library functions can be approximated. A formula is a pure function of the operands, and does not depend on
    /// the options. The validator, the fuzzer and the prover hold it to the function's bound in `docs/support.md`.
    pub approximates: Features,
}

impl Contract {
    /// Makes a pass wait until arrays of lanes are gone, since their lock step breaks what it may assume of threads.
    /// Only the passes that lead up to their lowering are exempt.
    #[doc(hidden)]
    pub fn after_lanes(mut self) -> Contract {
        let first_to_go = Features::new(&[Feature::Vectors, Feature::Predicates, Feature::Lanes]);
        if (self.removes & first_to_go).is_empty() {
            self.after = self.after | Features::new(&[Feature::Lanes]);
        }
        self
    }
}

/// A transformation that keeps a kernel's meaning. Most are declared with [`pass!`](crate::pass!).
pub trait Pass: Sync {
    /// The name for `--passes`.
    fn name(&self) -> &'static str;

    /// Markdown: a line that says what it does, then the details, with a before and after.
    fn doc(&self) -> &'static str;

    /// What it needs and does.
    fn contract(&self) -> Contract;

    /// The transformed kernel, or `None` if there was nothing to do.
    fn run(&self, kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>>;
}

/// The options that a pass reads and the counters and remarks that it writes.
pub struct Context<'o> {
    options: &'o Options,
    /// Whether the pipeline has the running pass again later.
    pub(crate) runs_again: bool,
    pub(crate) counters: BTreeMap<String, u64>,
    remarks: Remarks,
}

impl<'o> Context<'o> {
    /// A context with no counts.
    pub fn new(options: &'o Options) -> Context<'o> {
        Context { options, runs_again: false, counters: BTreeMap::new(), remarks: Remarks::default() }
    }

    /// The same, but it keeps what the passes remark, for each [`Step`](crate::Step) to show.
    #[must_use]
    pub fn with_remarks(self) -> Context<'o> {
        Context { remarks: Remarks::listening(), ..self }
    }

    /// Where the running pass says what it did, and why it left something alone.
    pub fn remarks(&self) -> Remarks {
        self.remarks.clone()
    }

    /// The settings of this compilation.
    pub fn options(&self) -> &'o Options {
        self.options
    }

    /// Adds to a counter that statistics show for the running pass.
    pub fn count(&mut self, what: &str, times: u64) {
        if times > 0 {
            *self.counters.entry(what.into()).or_default() += times;
        }
    }
}

/// Declares a [`Pass`]: its documentation, type, name, function and [`Contract`].
///
/// ```
/// use sylvite_passes::ir::{Kernel, Op, Result};
/// use sylvite_passes::{Context, Pass, pass};
///
/// pass! {
///     /// Turns `x * 2` into `x + x`.
///     pub struct Doubling = "doubling", run, after: [Vectors]
/// }
///
/// fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
///     kernel.rewrite_ops(|site| match (site.op, site.operands) {
///         (Op::Mul, &[x, two]) if two.as_int() == Some(2) => Some(x + x),
///         _ => None,
///     })
/// }
///
/// assert_eq!(Doubling.name(), "doubling");
/// ```
///
/// The function may instead return `Result<Option<Kernel>>`, with `None` for no change.
#[macro_export]
macro_rules! pass {
    (
        $(#[doc = $doc:literal])+
        $visibility:vis struct $type:ident = $name:literal, $run:expr $(, $term:ident: [$($feature:ident),*])* $(,)?
    ) => {
        $(#[doc = $doc])+
        $visibility struct $type;

        impl $crate::Pass for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn doc(&self) -> &'static str {
                concat!($($doc, "\n"),+)
            }

            fn contract(&self) -> $crate::Contract {
                let contract = &mut $crate::Contract::default();
                $(contract.$term = $crate::Features::new(&[$($crate::Feature::$feature),*]);)*
                contract.after_lanes()
            }

            fn run(
                &self,
                kernel: &$crate::ir::Kernel,
                context: &mut $crate::Context,
            ) -> $crate::ir::Result<Option<$crate::ir::Kernel>> {
                $run(kernel, context).map(Into::into)
            }
        }
    };
}
