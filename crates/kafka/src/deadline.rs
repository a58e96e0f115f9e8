//! Deadlines for the calls that librdkafka may never return from. They are made on another thread, which is left
//! behind if it is late.

use std::ops::Deref;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

/// How long the closing of a client is waited for.
pub const CLOSING: Duration = Duration::from_secs(2);

pub fn within<T: Send + 'static>(patience: Duration, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    Call::start(patience, call).wait()
}

pub struct Call<T> {
    answer: Receiver<T>,
    deadline: Instant,
}

impl<T: Send + 'static> Call<T> {
    pub fn start(patience: Duration, call: impl FnOnce() -> T + Send + 'static) -> Self {
        let (reply, answer) = sync_channel(1);
        std::thread::spawn(move || drop(reply.send(call())));
        Self { answer, deadline: Instant::now() + patience }
    }

    pub fn wait(self) -> Option<T> {
        self.answer.recv_timeout(self.deadline.saturating_duration_since(Instant::now())).ok()
    }
}

/// A client that is closed in that way when this is dropped.
pub struct Closing<T: Send + 'static> {
    client: Option<T>,
    patience: Duration,
}

impl<T: Send> Closing<T> {
    pub fn new(client: T, patience: Duration) -> Self {
        Self { client: Some(client), patience }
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
        within(self.patience, move || drop(client));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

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
    fn a_client_that_does_not_close_is_left_behind_and_closes_later() {
        let ((release, released), (closed, has_closed)) = (channel(), channel());
        drop(Closing::new(Stuck { release: released, closed }, Duration::from_millis(1)));
        assert!(has_closed.try_recv().is_err());
        release.send(()).unwrap();
        has_closed.recv().unwrap();
    }
}
