//! What the source needs of a folder or a bucket. Every call blocks.

use std::io::{self, Read};

use leat_core::app::SourceError;

/// Each has a position, which every start has to read.
pub const MOST_FILES: usize = 1_000_000;

pub trait Origin: Send {
    fn check(&self) -> Result<(), SourceError>;

    /// Without those that are [hidden](is_hidden).
    fn list(&self) -> io::Result<Vec<File>>;

    /// Up to the size that was listed. If the file has gone or been replaced, even between two reads, the error is `NotFound`.
    fn open(&self, file: &File, from: u64) -> io::Result<Box<dyn Read + Send>>;

    /// Whether a program is known to have it open for writing.
    fn is_being_written(&self, _file: &File) -> bool {
        false
    }

    /// For a file whose last line has no end.
    fn may_end_within_a_line(&self, _file: &File) -> bool {
        false
    }

    fn delete(&self, _file: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// For records and messages. With an empty name it is that of the origin itself.
    fn full_name(&self, name: &str) -> String;
}

#[derive(Clone, Debug)]
pub struct File {
    /// Within the origin, with `/` after each folder.
    pub name: String,
    pub size: u64,
    pub modified_ms: i64,
    /// Changes with its contents.
    pub version: String,
    /// Stays as it is when the file is renamed or appended to.
    pub identity: String,
}

impl File {
    pub fn is_gzip(&self) -> bool {
        self.name.to_ascii_lowercase().ends_with(".gz")
    }
}

/// Such names are for files that are still being written, or are not data, as by Hadoop's rule and the `file` sink's.
pub fn is_hidden(name: &str) -> bool {
    const UNFINISHED: [&str; 7] = [".tmp", ".part", ".partial", ".filepart", ".writing", ".crdownload", "~"];
    name.starts_with(['.', '_'])
        || name.starts_with("~$")
        || UNFINISHED.iter().any(|end| name.to_ascii_lowercase().ends_with(end))
}

pub fn too_many_files() -> io::Error {
    io::Error::other(format!("it has more than {MOST_FILES} files; move those that were read to another place"))
}
