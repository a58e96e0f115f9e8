use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt};
use leat_core::app::SourceError;
use object_store::path::Path;
use object_store::{Error, GetOptions, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::origin::{File, MOST_FILES, Origin, is_hidden, too_many_files};
use crate::bucket::{self, Bucket};

/// An object is read in ranges, so that no request stays open while Kafka is slow. A check of its start needs only little.
const FIRST_RANGE: u64 = 1 << 20;
const LARGEST_RANGE: u64 = 8 << 20;

#[derive(Clone)]
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    url: String,
    runtime: Handle,
}

impl Objects {
    pub fn open(bucket: &Bucket) -> Result<Self, String> {
        Ok(Self { store: bucket.open()?, url: bucket.url(), runtime: Handle::current() })
    }
}

impl Origin for Objects {
    fn check(&self) -> Result<(), SourceError> {
        let Some(Err(error)) = self.runtime.block_on(self.store.list(None).next()) else { return Ok(()) };
        let cause = format!("cannot list {}: {}", self.url, bucket::describe(&error));
        Err(bucket::fix_for(&cause)
            .map_or(SourceError::Retry(cause.clone()), |fix| SourceError::Stop(format!("{cause}. {fix}"))))
    }

    fn list(&self) -> io::Result<Vec<File>> {
        let (mut listing, mut files) = (self.store.list(None), Vec::new());
        while let Some(object) = self.runtime.block_on(listing.try_next()).map_err(to_io)? {
            let (name, version) = (object.location.to_string(), object.e_tag.unwrap_or_default());
            // Consoles make an empty object for each folder, which cannot be told from an empty file here.
            if object.size > 0 && !name.split('/').any(is_hidden) {
                let (size, modified_ms) = (object.size, object.last_modified.timestamp_millis());
                let version = format!("{modified_ms} {}", version.trim_matches('"'));
                let identity = format!("{:08x} {version}", crc32fast::hash(name.as_bytes()));
                files.push(File { name, size, modified_ms, version, identity });
            }
            if files.len() > MOST_FILES {
                return Err(too_many_files());
            }
        }
        Ok(files)
    }

    fn open(&self, file: &File, from: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(OpenObject {
            objects: self.clone(),
            file: file.clone(),
            offset: from,
            range: FIRST_RANGE,
            fetched: Bytes::new(),
        }))
    }

    /// It leaves an object that has been replaced, unless that happens between these two requests.
    fn delete(&self, file: &File) -> io::Result<()> {
        let path = Path::parse(&file.name).map_err(io::Error::other)?;
        let options = GetOptions { if_match: Some(e_tag(file)), head: true, ..GetOptions::default() };
        self.runtime.block_on(self.store.get_opts(&path, options)).map_err(to_io)?;
        self.runtime.block_on(self.store.delete(&path)).map_err(to_io)
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }
}

struct OpenObject {
    objects: Objects,
    file: File,
    offset: u64,
    range: u64,
    fetched: Bytes,
}

impl Read for OpenObject {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && self.offset < self.file.size {
            let (Objects { store, runtime, .. }, path) =
                (&self.objects, Path::parse(&self.file.name).map_err(io::Error::other)?);
            let range = Some((self.offset..self.file.size.min(self.offset + self.range)).into());
            let options = GetOptions { if_match: Some(e_tag(&self.file)), range, ..GetOptions::default() };
            self.fetched =
                runtime.block_on(async { store.get_opts(&path, options).await?.bytes().await }).map_err(to_io)?;
            (self.offset, self.range) = (self.offset + self.fetched.len() as u64, LARGEST_RANGE.min(self.range * 2));
        }
        (&mut self.fetched).reader().read(into)
    }
}

fn e_tag(file: &File) -> String {
    format!("\"{}\"", file.version.split_once(' ').unwrap_or_default().1)
}

fn to_io(error: Error) -> io::Error {
    let cause = bucket::describe(&error);
    match (error, bucket::fix_for(&cause)) {
        (_, Some(fix)) => io::Error::other(format!("{cause}. {fix}")),
        (Error::NotFound { .. } | Error::Precondition { .. }, _) => ErrorKind::NotFound.into(),
        _ => io::Error::other(cause),
    }
}
