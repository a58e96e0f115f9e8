//! The folder or bucket that a sink writes, and the last step of a file: from where it is staged to where it is read.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::TryStreamExt;
use leat_core::app::SinkError;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::options::Location;
use crate::bucket;

/// Holds the ledgers and the staged files. Query engines pass over a name that starts with `_`.
pub const OWN_FOLDER: &str = "_leat";
const PART_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// Set for a folder.
    root: Option<PathBuf>,
    pub location: String,
}

/// A file that is committed, and may not have its name yet. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Staged {
    pub staged: String,
    pub target: String,
    pub size: u64,
    pub placing: Placing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placing {
    Replace,
    /// This and the next two are for a folder only.
    Create,
    CreateOrIgnore,
    /// `at` is the length that the target had at the commit.
    Append {
        at: u64,
    },
}

impl Store {
    /// Proves that the store can be written, and that it refuses to create what exists: two owners would otherwise both
    /// commit.
    pub async fn open(location: &Location) -> Result<Self, SinkError> {
        let store = match location {
            Location::Bucket(bucket) => {
                Self { objects: bucket.open().map_err(SinkError::Stop)?, root: None, location: bucket.location() }
            }
            Location::Folder(path) => {
                let unusable = |cause: String| {
                    SinkError::Stop(format!("cannot use the folder {}: {cause}. Fix --directory", path.display()))
                };
                let root = std::fs::create_dir_all(path)
                    .and_then(|()| path.canonicalize())
                    .map_err(|error| unusable(error.to_string()))?;
                let objects = LocalFileSystem::new_with_prefix(&root).map_err(|error| unusable(error.to_string()))?;
                Self {
                    objects: Arc::new(objects.with_fsync(true)),
                    location: root.display().to_string(),
                    root: Some(root),
                }
            }
        };
        let name = format!("{OWN_FOLDER}/check-{:016x}", fastrand::u64(..));
        let check = async {
            store.create(&name, Vec::new()).await?;
            let is_ignored = store.create(&name, vec![0]).await?;
            store.delete(&name).await.map(|()| is_ignored)
        };
        match check.await {
            Ok(false) => Ok(store),
            Ok(true) => Err(SinkError::Stop(format!(
                "{} ignores `If-None-Match: *`, and without that a record could be written twice. Use a store that has \
                 conditional writes, or a newer version of this one",
                store.location
            ))),
            Err(SinkError::Retry(cause))
                if store.root.is_some() || cause.contains("NotImplemented") || bucket::fix_for(&cause).is_some() =>
            {
                Err(SinkError::Stop(cause))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns false if it exists already.
    pub async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, SinkError> {
        match self.objects.put_opts(&path(name)?, PutPayload::from(bytes), PutMode::Create.into()).await {
            Err(Error::AlreadyExists { .. }) => Ok(false),
            outcome => outcome.map(|_| true).map_err(|error| self.failed(&error)),
        }
    }

    pub async fn read(&self, name: &str) -> Result<Option<bytes::Bytes>, SinkError> {
        let path = path(name)?;
        match async { self.objects.get(&path).await?.bytes().await }.await {
            Err(Error::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failed(&error)),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<(), SinkError> {
        match self.objects.delete(&path(name)?).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// The names of all files below a folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, SinkError> {
        let names = self.objects.list(Some(&path(folder)?)).map_ok(|object| object.location.to_string());
        names.try_collect().await.map_err(|error| self.failed(&error))
    }

    /// Deletes the temporary files of uploads to a local folder, but for those whose names `keep` wants.
    pub fn delete_unfinished(&self, folder: &str, keep: impl Fn(&str) -> bool) {
        for file in self.root.iter().flat_map(|root| std::fs::read_dir(root.join(folder))).flatten().flatten() {
            if file.file_name().to_str().is_some_and(|name| name.contains('#') && !keep(&format!("{folder}/{name}"))) {
                let _ = std::fs::remove_file(file.path());
            }
        }
    }

    /// Returns its size.
    pub async fn upload(&self, name: &str, mut file: File) -> Result<u64, SinkError> {
        let (mut writer, mut size) =
            (BufWriter::with_capacity(self.objects.clone(), path(name)?, PART_BYTES).with_max_concurrency(2), 0);
        let uploading = async {
            loop {
                let mut part = Vec::new();
                if file.by_ref().take(1 << 20).read_to_end(&mut part)? == 0 {
                    return io::Result::Ok(());
                }
                size += part.len() as u64;
                writer.put(part.into()).await?;
            }
        };
        let outcome = match uploading.await {
            Ok(()) => writer.shutdown().await,
            Err(error) => {
                let _ = writer.abort().await;
                Err(error)
            }
        };
        outcome.map(|()| size).map_err(|error| match error.downcast::<Error>() {
            Ok(error) => self.failed(&error),
            Err(error) => self.failed_locally(&error),
        })
    }

    /// Gives a file its name. Any number of owners may do so for one file, also at the same time.
    pub async fn publish(&self, file: &Staged) -> Result<(), SinkError> {
        if let (Some(root), false) = (&self.root, file.placing == Placing::Replace) {
            let (staged, target, placing) = (root.join(&file.staged), root.join(&file.target), file.placing);
            let placed = tokio::task::spawn_blocking(move || place(&staged, &target, placing)).await;
            return placed.map_err(io::Error::other).flatten().map_err(|error| self.failed_locally(&error));
        }
        match self.objects.rename(&path(&file.staged)?, &path(&file.target)?).await {
            // It is published already, unless it is something else that is missing.
            Err(Error::NotFound { .. })
                if matches!(self.objects.head(&path(&file.staged)?).await, Err(Error::NotFound { .. })) =>
            {
                Ok(())
            }
            outcome => outcome.map_err(|error| self.failed(&error)),
        }
    }

    /// The length of a file of a folder, or `None` if it is not there. The error says why none can have this name.
    pub fn local_size(&self, name: &str) -> Result<Option<u64>, String> {
        match self.root.as_ref().map(|root| root.join(name).metadata()) {
            Some(Ok(metadata)) if metadata.is_file() => Ok(Some(metadata.len())),
            Some(Ok(_)) => Err(format!("the path {name:?} is that of a folder")),
            Some(Err(error))
                if error.kind() == ErrorKind::NotADirectory && self.root.as_ref().is_some_and(|root| root.is_dir()) =>
            {
                Err(format!("the path {name:?} leads through a file"))
            }
            _ => Ok(None),
        }
    }

    pub fn is_local(&self) -> bool {
        self.root.is_some()
    }

    fn failed(&self, error: &Error) -> SinkError {
        let cause = bucket::describe(error);
        let fix = bucket::fix_for(&cause).map(|fix| format!(". {fix}")).unwrap_or_default();
        SinkError::Retry(format!("cannot write {}: {cause}{fix}", self.location))
    }

    fn failed_locally(&self, error: &io::Error) -> SinkError {
        SinkError::Retry(format!("cannot write {}: {error}", self.location))
    }
}

fn path(name: &str) -> Result<Path, SinkError> {
    Path::parse(name).map_err(|error| SinkError::Stop(error.to_string()))
}

fn place(staged: &std::path::Path, target: &std::path::Path, placing: Placing) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let mut contents = match File::open(staged) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    std::fs::create_dir_all(folder)?;
    if let Placing::Append { at } = placing {
        let mut output = File::options().read(true).append(true).create(true).open(target)?;
        output.lock()?;
        if staged.exists() {
            append(&mut contents, &mut output, at)?;
            File::open(folder)?.sync_all()?;
            std::fs::remove_file(staged)?;
        }
        return Ok(());
    }
    match std::fs::hard_link(staged, target) {
        Err(error) if ![ErrorKind::AlreadyExists, ErrorKind::NotFound].contains(&error.kind()) => return Err(error),
        // Another instance has made it since the record was taken, and the record must not be lost.
        Err(error)
            if error.kind() == ErrorKind::AlreadyExists
                && placing == Placing::Create
                && std::fs::read(target)? != std::fs::read(staged)? =>
        {
            let other = target.with_added_extension(staged.file_name().unwrap_or_default());
            tracing::warn!("two records have the name {}; the second is in {}", target.display(), other.display());
            std::fs::rename(staged, other)?;
        }
        _ => {}
    }
    File::open(folder)?.sync_all()?;
    std::fs::remove_file(staged).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// An earlier try may have written some or all of it at `at`. If something else is there, all of it goes to the end.
fn append(contents: &mut File, output: &mut File, at: u64) -> io::Result<()> {
    let (mut own, mut there) = (Vec::new(), Vec::new());
    contents.read_to_end(&mut own)?;
    output.seek(SeekFrom::Start(at))?;
    Read::by_ref(output).take(own.len() as u64).read_to_end(&mut there)?;
    io::Write::write_all(output, own.strip_prefix(&there[..]).unwrap_or(&own))?;
    output.sync_data()
}
