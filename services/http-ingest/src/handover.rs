//! One listening socket for all processes that serve a port, so that one can replace another with no request lost.
//!
//! `SO_REUSEPORT` would give each its own queue, and closing one resets the connections in it. Instead each process
//! offers its socket on a Unix socket in a shared folder, and a new one takes it from any of them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use tokio::net::{TcpListener, UnixListener};

/// How long a process gets to answer before the next is asked.
const TIMEOUT: Duration = Duration::from_secs(5);
const EXTENSION: &str = "handover";

pub struct SocketHandover {
    folder: File,
    name: String,
}

impl SocketHandover {
    /// Only the owner may enter the folder, as whoever has the socket can take requests.
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(Self { folder: File::open(folder)?, name: format!("{:016x}.{EXTENSION}", fastrand::u64(..)) })
    }

    /// The socket of a process that listens on this address. With port 0, any port will do.
    pub fn take(&self, wanted: SocketAddr) -> io::Result<Option<std::net::TcpListener>> {
        for entry in fs::read_dir(self.path(""))? {
            let (entry, is_socket) =
                entry.map(|entry| (entry.path(), entry.file_type().is_ok_and(|t| t.is_socket())))?;
            if !is_socket || entry.extension() != Some(EXTENSION.as_ref()) {
                continue;
            }
            match receive(&entry) {
                Ok(Some(listener)) => {
                    let address = listener.local_addr()?;
                    if address.ip() == wanted.ip() && [0, address.port()].contains(&wanted.port()) {
                        return Ok(Some(listener));
                    }
                }
                // Its process was killed.
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => drop(fs::remove_file(entry)),
                Ok(None) | Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Gives the socket to every process that asks, until the future is dropped.
    pub async fn offer(&self, listener: &TcpListener) -> io::Error {
        let offers = match UnixListener::bind(self.path(&self.name)) {
            Ok(offers) => offers,
            Err(error) => return error,
        };
        loop {
            match offers.accept().await {
                Ok((taker, _)) => drop(send(taker, listener)),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// The path of a Unix socket has at most 107 bytes, and that of the folder may have more.
    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.folder.as_raw_fd()).into()
    }
}

impl Drop for SocketHandover {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path(&self.name));
    }
}

fn send(taker: impl AsFd, listener: &TcpListener) -> io::Result<usize> {
    let (mut space, sockets) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [listener.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    Ok(rustix::net::sendmsg(taker, &[IoSlice::new(b"1")], &mut control, SendFlags::NOSIGNAL)?)
}

fn receive(path: &Path) -> io::Result<Option<std::net::TcpListener>> {
    let giver = UnixStream::connect(path)?;
    giver.set_read_timeout(Some(TIMEOUT))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&giver, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next().map(Into::into),
        _ => None,
    }))
}
