use std::cell::RefCell;
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use leat_core::app::SourceError;
use walkdir::WalkDir;

use super::origin::{File, MOST_FILES, Origin, is_hidden, too_many_files};
use super::writers::{LONGEST_PAUSE, Writers};

/// So much of what was read last is read again each time.
const OVERLAP: usize = 256;
const BLOCK_BYTES: u64 = 4096;

pub struct Folder {
    path: PathBuf,
    is_recursive: bool,
    writers: RefCell<Writers>,
}

impl Folder {
    pub fn new(path: PathBuf, is_recursive: bool) -> io::Result<Self> {
        Ok(Self { path, is_recursive, writers: Writers::new()?.into() })
    }
}

impl Origin for Folder {
    fn check(&self) -> Result<(), SourceError> {
        let unusable = |error| {
            SourceError::Stop(format!(
                "cannot read the folder {}: {error}. Create it, or fix --directory",
                self.path.display()
            ))
        };
        std::fs::read_dir(&self.path).map(drop).map_err(unusable)
    }

    /// Links are not followed: whoever can put a file here must not get at others by that.
    fn list(&self) -> io::Result<Vec<File>> {
        let walk = WalkDir::new(&self.path).min_depth(1).max_depth(if self.is_recursive { usize::MAX } else { 1 });
        let (mut files, mut writers) = (Vec::new(), self.writers.borrow_mut());
        writers.watch(&self.path)?;
        for found in walk
            .into_iter()
            .filter_entry(|it| !is_hidden(&it.file_name().to_string_lossy()) && it.file_name() != "lost+found")
        {
            let (metadata, path) = match found.and_then(|found| Ok((found.metadata()?, found.into_path()))) {
                Err(error)
                    if error.depth() > 0 && error.io_error().is_some_and(|it| it.kind() == ErrorKind::NotFound) =>
                {
                    continue;
                }
                found => found?,
            };
            if metadata.is_dir() && self.is_recursive {
                writers.watch(&path)?;
            }
            let name = path.strip_prefix(&self.path).unwrap_or(&path).to_str();
            let name = name.ok_or_else(|| {
                io::Error::other(format!("the name {} is not UTF-8; rename the file", path.display()))
            })?;
            files.extend(metadata.is_file().then(|| File {
                name: name.to_owned(),
                size: metadata.len(),
                modified_ms: metadata.mtime().saturating_mul(1000) + metadata.mtime_nsec() / 1_000_000,
                version: format!("{}.{}", metadata.mtime(), metadata.mtime_nsec()),
                identity: identity(&metadata),
            }));
            if files.len() > MOST_FILES {
                return Err(too_many_files());
            }
        }
        writers.refresh();
        Ok(files)
    }

    fn open(&self, file: &File, from: u64) -> io::Result<Box<dyn Read + Send>> {
        let opened = std::fs::File::open(self.path.join(&file.name))?;
        if identity(&opened.metadata()?) != file.identity {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Box::new(OpenFile { file: opened, offset: from, size: file.size, last: Vec::new(), buffer: Vec::new() }))
    }

    fn is_being_written(&self, file: &File) -> bool {
        self.writers.borrow_mut().has(&self.path.join(&file.name), file.size)
    }

    /// Buffered output and network file systems write whole blocks. This is the only sign of a writer on another machine.
    fn may_end_within_a_line(&self, file: &File) -> bool {
        let is_recent = leat_core::now_ms().saturating_sub(file.modified_ms) < LONGEST_PAUSE.as_millis() as i64;
        file.size.is_multiple_of(BLOCK_BYTES) && is_recent || self.is_being_written(file)
    }

    fn full_name(&self, name: &str) -> String {
        let path = self.path.join(name);
        std::path::absolute(&path).unwrap_or(path).display().to_string()
    }
}

/// The number of an inode is used again at once, so its time of birth goes with it where the file system has one. That of
/// the device does not, as it changes when a volume is mounted again.
fn identity(metadata: &Metadata) -> String {
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{:x}.{:x}", metadata.ino(), born.unwrap_or_default().as_nanos())
}

/// A log that is truncated for rotation can grow past the offset between two reads. The overlap shows that.
struct OpenFile {
    file: std::fs::File,
    offset: u64,
    size: u64,
    last: Vec<u8>,
    buffer: Vec<u8>,
}

impl Read for OpenFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = usize::try_from(self.size.saturating_sub(self.offset)).unwrap_or(usize::MAX).min(into.len());
        self.buffer.resize(self.last.len() + count, 0);
        match self.file.read_exact_at(&mut self.buffer, self.offset - self.last.len() as u64) {
            Ok(()) if self.buffer.starts_with(&self.last) => {}
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => return Err(ErrorKind::NotFound.into()),
        }
        into[..count].copy_from_slice(&self.buffer[self.last.len()..]);
        self.buffer[self.buffer.len().saturating_sub(OVERLAP)..].clone_into(&mut self.last);
        self.offset += count as u64;
        Ok(count)
    }
}
