//! Keeps a panic in an app's code from costing more than the record that caused it.
//!
//! A panic that ended the process would come again after each restart, on the same record, and stop its partition for
//! ever. So it is caught and becomes a rejection. An app that panics on every record then makes a dead letter of each,
//! which `--max-dead-letters` can limit.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

use leat_core::Rejection;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: RefCell<String> = const { RefCell::new(String::new()) };
}

/// After an error, whatever `work` could change may be half changed, and the caller must repair or replace it.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Rejection> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        // The stand-in for another program's app passes that program's panic on in this form.
        if let Some(rejection) = payload.downcast_ref::<Rejection>() {
            return rejection.clone();
        }
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        // The message may quote the record. In double quotes it stays out of the log.
        Rejection::new(format!("the app panicked{}: {:?}", LOCATION.take(), message.unwrap_or_default()))
    })
}

/// As [`catch`], for a future.
pub async fn catch_async<T>(work: impl Future<Output = T>) -> Result<T, Rejection> {
    let mut work = pin!(work);
    poll_fn(|context| match catch(|| work.as_mut().poll(context)) {
        Ok(progress) => progress.map(Ok),
        Err(rejection) => Poll::Ready(Err(rejection)),
    })
    .await
}

/// Rust's own hook would print each caught panic, with whatever its message quotes of the record.
fn install_hook() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.location() {
        Some(location) if IS_CATCHING.get() => LOCATION.set(format!(" at {}:{}", location.file(), location.line())),
        _ => usual(panic),
    }));
}
