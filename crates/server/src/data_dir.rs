//! The server's folder. Definitions may hold secrets, and logs and state hold records, so it is for its owner alone.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const DATABASE: &str = "server.db";
pub const STREAMS: &str = "streams";
const LOCK: &str = "lock";

/// Returns the folder's full path, and a lock that keeps other servers out for as long as it lives.
pub fn claim(given: &Path) -> Result<(PathBuf, File), String> {
    let unusable = |error: io::Error| format!("cannot use {} as --data-dir: {error}", given.display());
    let folder = create_folder(&given.join(STREAMS)).and_then(|()| given.canonicalize()).map_err(unusable)?;
    let lock = append_to(&folder.join(LOCK)).map_err(unusable)?;
    lock.try_lock().map_err(|_| format!("another server is using {}; give another --data-dir", folder.display()))?;
    close_to_others(&folder).map_err(unusable)?;
    Ok((folder, lock))
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// A user or a backup may have made the folder. If it holds other things too, as `--data-dir=.` may, it keeps its mode,
/// and only what is the server's is closed.
fn close_to_others(folder: &Path) -> io::Result<()> {
    let close = |path: &Path| {
        let mode = path.metadata()?.permissions().mode();
        if mode & 0o077 == 0 { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(mode & 0o700)) }
    };
    let mut is_shared = false;
    for entry in folder.read_dir()? {
        let entry = entry?;
        match entry.file_name().to_str() {
            // SQLite names its journals after the database.
            Some(name) if name == STREAMS || name == LOCK || name.starts_with(DATABASE) => close(&entry.path())?,
            _ => is_shared = true,
        }
    }
    // A volume's root may belong to someone else. All that is in it is closed already.
    if !is_shared && let Err(error) = close(folder) {
        tracing::debug!("{} keeps its mode: {error}", folder.display());
    }
    Ok(())
}
