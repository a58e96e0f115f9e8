//! The command's end of the socket to a program that it has started.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Neither a description nor a build does any I/O.
const FIRST_ANSWER: Duration = Duration::from_secs(10);

/// Dropping it ends the program.
pub struct Channel {
    path: PathBuf,
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Channel {
    /// `connect` makes the other end of the socket one of the program's standard streams.
    pub fn start(path: &Path, flag: &str, connect: fn(&mut Command, OwnedFd) -> &mut Command) -> Result<Self, String> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(FIRST_ANSWER))?;
            let mut command = Command::new(path);
            // In a group of its own it does not get Ctrl-C, and so can finish the records that are on their way.
            command.arg(flag).stdin(Stdio::null()).process_group(0);
            let child = connect(&mut command, theirs.into()).spawn()?;
            io::Result::Ok(Self { path: path.to_owned(), child, socket: BufReader::new(ours) })
        };
        start().map_err(|error| format!("cannot run {}: {error}", path.display()))
    }

    pub fn send(&mut self, value: &impl Serialize) -> Result<(), String> {
        write_line(self.socket.get_ref(), value).map_err(|error| self.fault(error))
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        let mut line = String::new();
        let read = self.socket.read_line(&mut line).and_then(|_| self.socket.get_ref().set_read_timeout(None));
        let value = read.and_then(|()| match line.is_empty() {
            true => Err(io::ErrorKind::BrokenPipe.into()),
            // The parser's own message could quote a record.
            false => serde_json::from_str(&line).map_err(|_| io::ErrorKind::InvalidData.into()),
        });
        value.map_err(|error| self.fault(error))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize) -> Result<T, String> {
        self.send(question).and_then(|()| self.receive())
    }

    fn fault(&self, error: io::Error) -> String {
        let path = self.path.display();
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("{path} has not answered in {FIRST_ANSWER:?}")
            }
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => format!("{path} has ended"),
            _ => format!("{path} has not answered as expected: {error}"),
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn write_line(mut socket: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    socket.write_all(&line)
}
