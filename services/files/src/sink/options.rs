use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use leat_core::options::{Kind, OptionError, OptionSpec, Options, Size};
use leat_expr::Expression;

use super::columns::Overrides;
use super::path::{Name, PathPattern};
use super::store::Placing;
use crate::Charset;
use crate::bucket::{self, Bucket};

pub const DIRECTORY: OptionSpec =
    OptionSpec::new("directory", Kind::Path, "The folder to write, which is created if it is missing.").required();
const FORMAT: OptionSpec = OptionSpec::new(
    "format",
    Kind::Choice(&["jsonl", "csv", "parquet"]),
    "Writes batches of records, each as a new file of this kind.",
);
const PATH: OptionSpec = OptionSpec::new(
    "path",
    Kind::Text,
    "The folders of a file, with the record's time in UTC or an expression in braces: {headers.cdc_table}/dt={yyyy-MM-dd}.",
);
const ROLL_SIZE: OptionSpec =
    OptionSpec::new("roll-size", Kind::Size, "A file ends at this size of its records, before compression.")
        .default("128MiB");
const ROLL_TIME: OptionSpec =
    OptionSpec::new("roll-time", Kind::Duration, "The longest that a record waits for its file to be finished.")
        .default("1m");
const COMPRESSION: OptionSpec = OptionSpec::new(
    "compression",
    Kind::Choice(&["gzip", "zstd", "snappy", "none"]),
    "By default it is snappy for Parquet, and gzip for the others.",
);
const MAX_OPEN_FILES: OptionSpec =
    OptionSpec::new("max-open-files", Kind::Number, "With so many unfinished files, all are finished early.")
        .default("1000");
const COLUMN_TYPES: OptionSpec = OptionSpec::new(
    "column-types",
    Kind::Text,
    "For Parquet, the types of some fields, in place of what the records show: at:timestamptz,price:decimal(10,2),extra:json.",
);

const NAME: OptionSpec =
    OptionSpec::new("name", Kind::Text, "Without --format: the one file to write.").default("file-consumer");
const NAME_EXPRESSION: OptionSpec =
    OptionSpec::new("name-expression", Kind::Expression, "Without --format: names each record's file.");
const DIRECTORY_EXPRESSION: OptionSpec = OptionSpec::new(
    "directory-expression",
    Kind::Expression,
    "Without --format: names each record's folder, inside --directory.",
);
const SUFFIX: OptionSpec = OptionSpec::new("suffix", Kind::Text, "Without --format: ends --name, after a dot.");
const BINARY: OptionSpec =
    OptionSpec::new("binary", Kind::Flag, "Without --format: with false, a line end follows each record.")
        .default("false");
const CHARSET: OptionSpec =
    OptionSpec::new("charset", Kind::Text, "Without --format: that of the text. By default it is UTF-8.");
const MODE: OptionSpec = OptionSpec::new(
    "mode",
    Kind::Choice(&["append", "append-no-flush", "replace", "replace-if-modified", "fail", "ignore"]),
    "Without --format: what becomes of a record whose file is there already. `fail` makes a dead letter.",
)
.default("append");

const OBJECT_KEY: OptionSpec = OptionSpec::new(
    "object-key-expression",
    Kind::Expression,
    "Without --format: names each record's object. By default that is the path of the file that it was read from, or else its id.",
)
.aliases(&["key-expression"]);
const ACL: OptionSpec =
    OptionSpec::new("acl", Kind::Text, "A canned ACL for the objects, such as bucket-owner-full-control.");
const ACLS: [&str; 7] = [
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "aws-exec-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
];

const WITH_FORMAT: [OptionSpec; 6] = [PATH, ROLL_SIZE, ROLL_TIME, COMPRESSION, MAX_OPEN_FILES, COLUMN_TYPES];
const WITHOUT_FORMAT: [OptionSpec; 8] =
    [NAME, NAME_EXPRESSION, DIRECTORY_EXPRESSION, SUFFIX, BINARY, CHARSET, MODE, OBJECT_KEY];

pub const OF_FILE: &[OptionSpec] = &[
    DIRECTORY,
    FORMAT,
    PATH,
    ROLL_SIZE,
    ROLL_TIME,
    COMPRESSION,
    MAX_OPEN_FILES,
    COLUMN_TYPES,
    NAME,
    NAME_EXPRESSION,
    DIRECTORY_EXPRESSION,
    SUFFIX,
    BINARY,
    CHARSET,
    MODE,
];
pub const OF_S3: &[OptionSpec] = &[
    bucket::BUCKET,
    FORMAT,
    PATH,
    ROLL_SIZE,
    ROLL_TIME,
    COMPRESSION,
    MAX_OPEN_FILES,
    COLUMN_TYPES,
    OBJECT_KEY,
    ACL,
    bucket::ENDPOINT,
    bucket::REGION,
    bucket::ACCESS_KEY,
    bucket::SECRET_KEY,
];

/// S3 copies an object of up to 5 GB in one request, and a file can be larger than its records.
const LARGEST_ROLL_SIZE: usize = 2 << 30;

pub struct SinkOptions {
    pub location: Location,
    pub layout: Layout,
}

pub enum Location {
    Folder(PathBuf),
    Bucket(Bucket),
}

pub enum Layout {
    Batches(Batches),
    Plain(Plain),
}

pub struct Batches {
    pub format: Format,
    pub compression: Compression,
    pub path: PathPattern,
    pub roll_size: u64,
    pub roll_time: Duration,
    pub max_open_files: usize,
    pub overrides: Overrides,
}

/// Payloads as they are, in files that the records name.
pub struct Plain {
    pub name: Name,
    pub placing: Placing,
    /// `None` writes bytes, and no line ends.
    pub charset: Option<Charset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Csv,
    Parquet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Snappy,
}

impl SinkOptions {
    pub fn of_file(options: &Options) -> Result<Self, OptionError> {
        let directory: PathBuf = options.require(&DIRECTORY)?;
        let plain = || {
            if options
                .given(NAME.name)
                .or(options.given(SUFFIX.name))
                .and(options.given(NAME_EXPRESSION.name))
                .is_some()
            {
                return Err(NAME_EXPRESSION.error("give either this, or --name and --suffix"));
            }
            let suffix = options
                .get::<String>(&SUFFIX)?
                .filter(|it| !it.is_empty())
                .map(|it| format!(".{}", it.trim_start_matches('.')));
            let fixed = options.require::<String>(&NAME)? + &suffix.unwrap_or_default();
            let name =
                Name::in_folder(&directory, options.get(&DIRECTORY_EXPRESSION)?, options.get(&NAME_EXPRESSION)?, fixed);
            let charset = options.get(&CHARSET)?.unwrap_or(Charset(encoding_rs::UTF_8));
            if charset.0.output_encoding() != charset.0 {
                return Err(CHARSET.error("UTF-16 cannot be written; use UTF-8"));
            }
            let placing = match &*options.require::<String>(&MODE)? {
                "append" | "append-no-flush" => Placing::Append { at: 0 },
                "fail" => Placing::Create,
                "ignore" => Placing::CreateOrIgnore,
                _ => Placing::Replace,
            };
            let charset = (!options.require::<bool>(&BINARY)?).then_some(charset);
            Ok(Plain { name: name.map_err(|error| NAME.error(error))?, placing, charset })
        };
        Ok(Self { layout: Layout::read(options, plain)?, location: Location::Folder(directory) })
    }

    pub fn of_s3(options: &Options) -> Result<Self, OptionError> {
        let mut bucket = Bucket::read(options)?;
        if let Some(given) = options.get::<String>(&ACL)? {
            let letters = |text: &str| text.replace(['-', '_', ' '], "").to_ascii_lowercase();
            let known = ACLS.iter().find(|acl| letters(acl) == letters(&given));
            bucket.acl = Some(
                (*known.ok_or_else(|| ACL.error(format!("{given:?} is not one of {}", ACLS.join(", "))))?).to_owned(),
            );
        }
        let plain = || {
            Ok(Plain {
                name: Name::Object(options.get::<Expression>(&OBJECT_KEY)?),
                placing: Placing::Replace,
                charset: None,
            })
        };
        Ok(Self { layout: Layout::read(options, plain)?, location: Location::Bucket(bucket) })
    }
}

impl Layout {
    fn read(options: &Options, plain: impl FnOnce() -> Result<Plain, OptionError>) -> Result<Self, OptionError> {
        let format = match options.get::<String>(&FORMAT)?.as_deref() {
            None => return options.refuse(&WITH_FORMAT, "it needs --format").and_then(|()| plain()).map(Self::Plain),
            Some("jsonl") => Format::JsonLines,
            Some("csv") => Format::Csv,
            Some(_) => Format::Parquet,
        };
        options.refuse(&WITHOUT_FORMAT, "it is for a sink with no --format; give --path for the folders of a batch")?;
        let compression = match (options.get::<String>(&COMPRESSION)?.as_deref(), format) {
            (None | Some("snappy"), Format::Parquet) => Compression::Snappy,
            (Some("snappy"), _) => return Err(COMPRESSION.error("snappy is only for Parquet; use gzip or zstd")),
            (None | Some("gzip"), _) => Compression::Gzip,
            (Some("zstd"), _) => Compression::Zstd,
            _ => Compression::None,
        };
        if format != Format::Parquet {
            options.refuse(&[COLUMN_TYPES], "only Parquet has types")?;
        }
        let Size(roll_size @ 1..=LARGEST_ROLL_SIZE) = options.require(&ROLL_SIZE)? else {
            return Err(ROLL_SIZE.error("it must be from 1 byte to 2GiB"));
        };
        Ok(Self::Batches(Batches {
            format,
            compression,
            path: options.get(&PATH)?.unwrap_or_default(),
            roll_size: roll_size as u64,
            roll_time: options.require(&ROLL_TIME)?,
            max_open_files: options.require::<NonZeroUsize>(&MAX_OPEN_FILES)?.get(),
            overrides: options.get(&COLUMN_TYPES)?.unwrap_or_default(),
        }))
    }
}

impl Batches {
    pub fn extension(&self) -> &'static str {
        match (self.format, self.compression) {
            (Format::Parquet, _) => "parquet",
            (Format::Csv, Compression::Gzip) => "csv.gz",
            (Format::Csv, Compression::Zstd) => "csv.zst",
            (Format::Csv, _) => "csv",
            (Format::JsonLines, Compression::Gzip) => "jsonl.gz",
            (Format::JsonLines, Compression::Zstd) => "jsonl.zst",
            (Format::JsonLines, _) => "jsonl",
        }
    }
}
