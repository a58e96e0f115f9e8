//! A submission that outlives its request.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use leat_core::Record;
use leat_core::app::{DeliveryOutcome, Outlet};
use tokio::runtime::Handle;

use crate::limits::Share;

/// Records count as in flight until the runner is done with them, even if their request times out or hangs up.
/// Only then do they get a task of their own, which would otherwise cost every request two more wake-ups.
pub struct Pending(Option<Pin<Box<dyn Future<Output = DeliveryOutcome> + Send>>>);

impl Pending {
    pub fn submit(records: Vec<Record>, share: Share, outlet: Outlet) -> Self {
        Self(Some(Box::pin(async move {
            let _share = share;
            outlet.submit(records).await
        })))
    }
}

impl Future for Pending {
    type Output = DeliveryOutcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<DeliveryOutcome> {
        let Some(submission) = &mut self.0 else { return Poll::Pending };
        let outcome = ready!(submission.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(submission) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(submission);
        }
    }
}
