//! Reads each new file once.
//!
//! Each file has a position: an `entry` that says how much of it was read, with a checksum. A `scan` finds the entry of
//! each file that the `origin` lists, also after a rename, and a `cursor` reads on from there and makes `records`.

mod cursor;
mod entry;
mod folder;
mod objects;
mod options;
mod origin;
mod reader;
mod records;
mod scan;
mod writers;

use std::sync::Arc;

use async_trait::async_trait;
use leat_core::app::{App, AppSpec, OpenContext, PositionedSource, Role, SourceError, SourceReader, Start};

use self::options::{Location, SourceOptions};
use self::origin::Origin;
use self::reader::Reader;
use crate::{IMAGE, bucket};

const REFUSED: &[(&str, &str)] = &[
    ("with-markers", "no marker records are sent; each line has its `file_name` and `sequenceNumber`"),
    ("tail", "give --directory, --filename-pattern and --mode=lines, which follow a file as it grows and is rotated"),
    ("prevent-duplicates", "each file is read once; to read all again, run `leat offsets reset`"),
    ("list-only", "give --mode=ref"),
];

pub static FILE: AppSpec = AppSpec {
    prefixes: &["file.", "file.supplier.", "file.consumer."],
    options: options::OF_FILE,
    ignored: &["metadata.store.*", "markers-json"],
    refused: REFUSED,
    has_position: true,
    folder: Some(options::DIRECTORY.name),
    image: IMAGE,
    ..AppSpec::new(
        "file-source",
        Role::Source,
        "`file` at the start of a stream: reads each new file of a folder.",
        |options| Ok(App::positioned(FileSource(SourceOptions::of_file(options)?.into()))),
    )
};

pub static S3: AppSpec = AppSpec {
    prefixes: &["s3.", "s3.supplier.", "file.consumer."],
    options: options::OF_S3,
    ignored: bucket::IGNORED,
    refused: REFUSED,
    has_position: true,
    image: IMAGE,
    ..AppSpec::new(
        "s3-source",
        Role::Source,
        "`s3` at the start of a stream: reads each new object of a bucket.",
        |options| Ok(App::positioned(FileSource(SourceOptions::of_s3(options)?.into()))),
    )
};

struct FileSource(Arc<SourceOptions>);

impl FileSource {
    fn origin(&self) -> Result<Box<dyn Origin>, SourceError> {
        Ok(match &self.0.location {
            Location::Folder { path, is_recursive } => Box::new(
                folder::Folder::new(path.clone(), *is_recursive)
                    .map_err(|error| SourceError::Retry(error.to_string()))?,
            ),
            Location::Bucket(bucket) => Box::new(objects::Objects::open(bucket).map_err(SourceError::Stop)?),
        })
    }
}

#[async_trait]
impl PositionedSource for FileSource {
    async fn check(&self) -> Result<(), SourceError> {
        let origin = self.origin()?;
        blocking(move || origin.check()).await?
    }

    async fn read_from(&self, start: Start, _: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError> {
        Ok(Box::new(Reader::new(self.0.clone(), self.origin()?, &start)?))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, SourceError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| SourceError::Stop(format!("the source has crashed: {error}")))
}
