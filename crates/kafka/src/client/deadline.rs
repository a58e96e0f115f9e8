//! Deadlines for the calls that librdkafka may never return from. They are made on another thread, which is left
//! behind if it is late.

use std::ops::Deref;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::time::{Duration, Instant};

/// How long the closing of a client is waited for.
pub const CLOSING: Duration = Duration::from_secs(2);

/// For a call that is made once.
pub fn within<T: Send + 'static>(timeout: Duration, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    CallThread::default().start(timeout, call).wait()
}

/// Makes one call after another. Its thread starts with the first, and ends once this is dropped and the last has
/// returned. A call that hangs holds up all later ones, so drop it after a timeout.
#[derive(Default)]
pub struct CallThread(Option<Sender<Box<dyn FnOnce() + Send>>>);

pub struct PendingCall<T> {
    answer: Receiver<T>,
    deadline: Instant,
}

impl CallThread {
    pub fn start<T: Send + 'static>(
        &mut self,
        timeout: Duration,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> PendingCall<T> {
        let calls = self.0.get_or_insert_with(|| {
            let (calls, queue) = channel::<Box<dyn FnOnce() + Send>>();
            std::thread::spawn(move || queue.into_iter().for_each(|call| call()));
            calls
        });
        let (reply, answer) = sync_channel(1);
        // If the thread has gone, `reply` is dropped, and the wait ends as if it had timed out.
        let _ = calls.send(Box::new(move || drop(reply.send(call()))));
        PendingCall { answer, deadline: Instant::now() + timeout }
    }
}

impl<T> PendingCall<T> {
    /// `None` once the deadline has passed.
    pub fn wait(self) -> Option<T> {
        self.answer.recv_timeout(self.deadline.saturating_duration_since(Instant::now())).ok()
    }
}

/// Workaround (librdkafka 2.16, issue 4519): closing a client can hang while its broker is unreachable. This closes it
/// on another thread when it is dropped. A client that hangs keeps its threads and memory until the process ends.
pub struct Closing<T: Send + 'static> {
    client: Option<T>,
    timeout: Duration,
}

impl<T: Send> Closing<T> {
    pub fn new(client: T, timeout: Duration) -> Self {
        Self { client: Some(client), timeout }
    }
}

impl<T: Send> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.client.as_ref().expect("the client is there until this is dropped")
    }
}

impl<T: Send> Drop for Closing<T> {
    fn drop(&mut self) {
        let client = self.client.take();
        within(self.timeout, move || drop(client));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Stuck {
        release: Receiver<()>,
        closed: Sender<()>,
    }

    impl Drop for Stuck {
        fn drop(&mut self) {
            self.release.recv().unwrap();
            self.closed.send(()).unwrap();
        }
    }

    #[test]
    fn calls_share_one_thread() {
        let mut calls = CallThread::default();
        let threads = [(); 2].map(|()| calls.start(Duration::from_secs(60), || std::thread::current().id()).wait());
        assert!(threads[0] == threads[1] && threads[0].is_some_and(|id| id != std::thread::current().id()));
    }

    #[test]
    fn a_client_that_does_not_close_is_left_behind_and_closes_later() {
        let ((release, released), (closed, has_closed)) = (channel(), channel());
        drop(Closing::new(Stuck { release: released, closed }, Duration::from_millis(1)));
        assert!(has_closed.try_recv().is_err());
        release.send(()).unwrap();
        has_closed.recv().unwrap();
    }
}
