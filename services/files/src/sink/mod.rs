//! Writes records into files, each record into exactly one.
//!
//! A batch's records wait in the `spool`, in the file that `path` gives each. At a flush each file is encoded and uploaded
//! under a name that readers do not see. One conditional write of the group's `ledger` then commits the offsets together
//! with the list of those files, and only after that does the `store` give them their names. After a crash, the next owner
//! finishes what the ledger lists, and deletes what it does not. So no file has to be made twice, and rolling by the clock
//! is safe.

mod buffer;
mod columns;
mod encode;
mod ledger;
mod options;
mod parquet;
mod path;
mod scalar;
mod spool;
mod store;
mod writer;

use leat_core::app::{App, AppSpec, Role};

use self::options::SinkOptions;
use self::writer::FileSink;
use crate::{IMAGE, bucket};

pub static FILE: AppSpec = AppSpec {
    prefixes: &["file.", "file.consumer."],
    options: options::OF_FILE,
    folder: Some(options::DIRECTORY.name),
    uses_temporary_files: true,
    image: IMAGE,
    ..AppSpec::new(
        "file",
        Role::Sink,
        "Writes records into files: JSON lines, CSV or Parquet, or as they are.",
        |options| Ok(App::sink(FileSink::new(SinkOptions::of_file(options)?))),
    )
};

pub static S3: AppSpec = AppSpec {
    prefixes: &["s3.", "s3.consumer."],
    options: options::OF_S3,
    ignored: bucket::IGNORED,
    refused: &[
        (
            "bucket-expression",
            "the offsets are in the bucket, so a sink has one; put a `router` before a sink for each",
        ),
        ("acl-expression", "give one --acl for all objects"),
    ],
    uses_temporary_files: true,
    image: IMAGE,
    ..AppSpec::new(
        "s3",
        Role::Sink,
        "Writes records into a bucket: JSON lines, CSV or Parquet, or an object each.",
        |options| Ok(App::sink(FileSink::new(SinkOptions::of_s3(options)?))),
    )
};
