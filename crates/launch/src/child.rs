//! One run of one process.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use leat_runtime::lifecycle::{Addresses, HOLD, PROVED, SUPERVISED};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::Process;

/// Its standard input is a socket. It writes a line there when it is ready, and stops when the other end closes,
/// which the kernel sees to even if the supervisor is killed.
pub struct Child {
    process: tokio::process::Child,
    line: BufReader<UnixStream>,
}

impl Child {
    pub fn start(leat: &Path, process: &Process, is_held: bool) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let process = Command::new(process.program.as_deref().unwrap_or(leat))
            .args(&process.arguments)
            .envs(process.environment.iter().cloned())
            .env(SUPERVISED, "1")
            .envs(is_held.then_some((HOLD, "")))
            .stdin(OwnedFd::from(theirs))
            // Ctrl-C then reaches only the supervisor, which stops the apps in order.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { process, line: BufReader::new(UnixStream::from_std(ours)?) })
    }

    pub fn id(&self) -> u32 {
        self.process.id().unwrap_or_default()
    }

    /// For one that was started held. False if it exits first.
    pub async fn proved(&mut self) -> bool {
        let mut line = String::new();
        self.line.read_line(&mut line).await.is_ok() && line.trim_end() == PROVED
    }

    pub async fn release(&mut self) {
        // If it has exited, its status will say why.
        let _ = self.line.write_all(b"\n").await;
    }

    /// `None` if it exits first.
    pub async fn ready(&mut self) -> Option<Addresses> {
        let mut line = String::new();
        self.line.read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }

    pub async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    pub async fn stop(mut self, deadline: Duration) -> io::Result<ExitStatus> {
        let _ = self.line.shutdown().await;
        if tokio::time::timeout(deadline, self.process.wait()).await.is_err() {
            self.process.kill().await?;
        }
        self.process.wait().await
    }
}
