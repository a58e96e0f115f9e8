//! Closing a client has no deadline in librdkafka, and after the loss of a broker it may never end. So it is done on
//! another thread, which is waited for only so long.

use std::ops::Deref;
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(2);

pub fn within(patience: Duration, close: impl FnOnce() + Send + 'static) {
    let (closed, wait) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        close();
        let _ = closed.send(());
    });
    let _ = wait.recv_timeout(patience);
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
    use std::sync::mpsc::{Receiver, Sender, channel};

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
