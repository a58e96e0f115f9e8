//! Drives Leat from outside, as its users do: processes, HTTP, and clients for Kafka and PostgreSQL that share no
//! code with it. Anything unexpected is a panic.

mod browser;
mod database;
mod files;
pub mod http;
mod kafka;
mod process;
mod relay;
mod restore;
mod rig;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use database::{Database, documents, mariadb_rows};
pub use files::{Bucket, duckdb};
pub use kafka::{Kafka, Seen, Transactions};
pub use process::{Process, Signal, binary, cpu_seconds, leat, thread_cpu_seconds};
pub use relay::Relay;
pub use restore::{CommittedOffset, Contents, restore_documents};
pub use rig::Rig;

/// Generous, since it only matters when a test is about to fail.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    until_some(what, || is_so().then_some(()));
}

#[track_caller]
pub fn until_some<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// A name that no other test uses.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{:08x}", fastrand::u32(..))
}

/// The address of one of the shared servers.
pub fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run the tests with tests/run"))
}

/// A port that is free now, from below the range that the kernel hands to clients and above the rig's.
pub fn free_port() -> u16 {
    until_some("a free port", || {
        let port = fastrand::u16(20_000..32_000);
        std::net::TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}
