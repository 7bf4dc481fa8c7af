//! What a pass tells the user: what it did, and why it left something alone.

use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;
use sylvite_ir::Span;

/// What a [`Remark`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The pass has changed something.
    Applied,
    /// The pass has left something alone, and the message says why.
    Missed,
    /// The simplifier's rule of this name has fired, and the message gives the values of its variables.
    Matched(String),
}

/// One thing that a pass has said.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Remark {
    /// What it is about.
    pub kind: RemarkKind,
    /// The input that it is about.
    pub span: Span,
    /// The text, such as "not staged: the loads do not fill a box".
    pub message: String,
}

/// Where a pass sends its remarks. Clones send to the same place, so each part of a pass can keep one.
///
/// A message is formatted only if someone is listening, so pass `format_args!` and not `format!`.
///
/// ```
/// use sylvite_passes::{Context, Options, Registry, RemarkKind};
///
/// let kernel = sylvite_ir::parse("syl 1 kernel k(out: buffer<i32>) { out[0] = 1 }")?.remove(0);
/// let options = Options::default();
/// let mut context = Context::new(&options).with_remarks();
/// Registry::default().pipeline(["scalarize"])?.run(kernel, &mut context, |step| {
///     assert_eq!(step.remarks[0].kind, RemarkKind::Missed);
///     Ok(())
/// })?;
/// # Ok::<(), sylvite_ir::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Remarks(Option<Arc<Mutex<Vec<Remark>>>>);

impl Remarks {
    pub(crate) fn listening() -> Remarks {
        Remarks(Some(Arc::default()))
    }

    /// Whether anyone is listening. Work that only a remark needs can be skipped otherwise.
    pub fn are_wanted(&self) -> bool {
        self.0.is_some()
    }

    /// Says what the pass has done at a place. The remark is dropped if the pass leaves the kernel as it was.
    pub fn applied(&self, span: Span, message: impl Display) {
        self.add(RemarkKind::Applied, span, &message);
    }

    /// Says why the pass has done nothing at a place. The remark is dropped if the pass is also applied there, as one
    /// that works in rounds may be.
    pub fn missed(&self, span: Span, message: impl Display) {
        self.add(RemarkKind::Missed, span, &message);
    }

    /// Says why the pass has nothing to do in the whole kernel. The remark is dropped if it changes the kernel after all.
    pub fn idle(&self, message: impl Display) {
        self.missed(Span::default(), message);
    }

    pub(crate) fn add(&self, kind: RemarkKind, span: Span, message: &dyn Display) {
        if let Some(list) = &self.0 {
            let remark = Remark { kind, span, message: message.to_string() };
            list.lock().unwrap_or_else(PoisonError::into_inner).push(remark);
        }
    }

    /// The remarks since the last call, without repeats. Unrolled code makes the same one many times.
    pub(crate) fn take(&self, has_changed_kernel: impl FnOnce() -> bool) -> Vec<Remark> {
        let Some(list) = &self.0 else { return Vec::new() };
        let mut remarks = std::mem::take(&mut *list.lock().unwrap_or_else(PoisonError::into_inner));
        let has_changed = has_changed_kernel();
        let applied = remarks.iter().filter(|remark| remark.kind == RemarkKind::Applied);
        let changed_places: FxHashSet<Span> = applied.map(|remark| remark.span).chain([Span::default()]).collect();
        let is_true = |remark: &Remark| match remark.kind {
            RemarkKind::Applied => has_changed,
            RemarkKind::Missed => !(has_changed && changed_places.contains(&remark.span)),
            RemarkKind::Matched(_) => true,
        };
        let mut seen = FxHashSet::default();
        remarks.retain(|remark| is_true(remark) && seen.insert(remark.clone()));
        remarks
    }
}
