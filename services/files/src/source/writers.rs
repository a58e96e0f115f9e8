//! Which files of a folder a program is still writing. A writer can pause for longer than any `--settle`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// A sign that a file is being written counts for so long. Its end can be missed, as when the kernel's queue overflows.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub struct Writers {
    /// Tells of every program on this machine, in any container, but only of what it does from now on.
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    /// When each file that is not closed was last written, and whether it was only created.
    unclosed: HashMap<PathBuf, (Instant, bool)>,
    /// `/proc` also has what was opened before the source began, but only by the same user and container.
    open: Option<HashSet<PathBuf>>,
}

impl Writers {
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).map_err(no_room("instances"))?;
        Ok(Self { inotify, folders: HashMap::new(), unclosed: HashMap::new(), open: None })
    }

    pub fn watch(&mut self, folder: &Path) -> io::Result<()> {
        let events =
            WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        match inotify::add_watch(&self.inotify, folder, events) {
            Ok(watch) => drop(self.folders.insert(watch, folder.to_owned())),
            Err(error @ rustix::io::Errno::NOSPC) => return Err(no_room("watches")(error)),
            // The listing says why a folder cannot be read.
            Err(_) => {}
        }
        Ok(())
    }

    /// Call it after each listing.
    pub fn refresh(&mut self) {
        self.read_events();
        self.unclosed.retain(|_, (written, _)| written.elapsed() < LONGEST_PAUSE);
        self.open = None;
    }

    pub fn has(&mut self, path: &Path, size: u64) -> bool {
        self.read_events();
        // A hard link is created and never closed.
        self.unclosed.get(path).is_some_and(|(_, is_only_created)| !is_only_created || size == 0)
            || path.canonicalize().is_ok_and(|path| self.open.get_or_insert_with(open_for_writing).contains(&path))
    }

    fn read_events(&mut self) {
        let (mut buffer, mut moved) = ([MaybeUninit::uninit(); 4096], None);
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let (Some(folder), Some(name), kind) = (self.folders.get(&event.wd()), event.file_name(), event.events())
            else {
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
                continue;
            };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            let before = self.unclosed.remove(&path);
            let after = if kind.intersects(ReadFlags::CREATE | ReadFlags::MODIFY) {
                Some((Instant::now(), kind.contains(ReadFlags::CREATE)))
            } else if kind.contains(ReadFlags::MOVED_FROM) {
                moved = before.map(|state| (event.cookie(), state));
                None
            } else {
                moved.filter(|(cookie, _)| *cookie == event.cookie()).map(|(_, state)| state)
            };
            self.unclosed.extend(after.map(|state| (path, state)));
        }
    }
}

fn no_room(limit: &str) -> impl Fn(rustix::io::Errno) -> io::Error {
    move |error| io::Error::other(format!("cannot watch for writers: {error}. Raise fs.inotify.max_user_{limit}"))
}

fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    let writing = descriptors.filter(|it| it.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0));
    writing.filter_map(|descriptor| descriptor.path().read_link().ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_writer_that_is_not_in_proc_is_known_until_it_closes_its_file() {
        let (folder, mut writers) = (tempfile::tempdir().unwrap(), Writers::new().unwrap());
        let path = |name| folder.path().join(name);
        writers.watch(folder.path()).unwrap();
        writers.open = Some(HashSet::new());
        let mut file = std::fs::File::create(path("a")).unwrap();
        assert!(writers.has(&path("a"), 0));
        file.write_all(b"x").unwrap();
        std::fs::rename(path("a"), path("b")).unwrap();
        assert!(writers.has(&path("b"), 1));
        drop(file);
        std::fs::hard_link(path("b"), path("c")).unwrap();
        assert!(!writers.has(&path("b"), 1) && !writers.has(&path("c"), 1));
    }
}
