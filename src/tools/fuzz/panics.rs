//! Turning a panic into a value.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

#[derive(Default)]
pub struct Panic {
    /// The file and line.
    pub place: String,
    pub message: String,
}

thread_local! {
    /// Present while this thread is inside [`catch`].
    static CAUGHT: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

/// Runs `work`. If it panics, nothing is printed. Panics anywhere else go to the hook that was there before.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            CAUGHT.with_borrow_mut(|caught| match (caught, info.location()) {
                (Some(caught), Some(at)) => caught.place = format!("{}:{}", at.file(), at.line()),
                _ => usual(info),
            });
        }));
    });
    let outer = CAUGHT.replace(Some(Panic::default()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let caught = CAUGHT.replace(outer).unwrap_or_default();
    outcome.map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Panic { message: message.unwrap_or_default().into(), ..caught }
    })
}
