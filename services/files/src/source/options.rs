use std::path::PathBuf;
use std::time::Duration;

use leat_core::options::{Kind, OptionError, OptionSpec, Options, Size};
use regex::Regex;
use wildmatch::WildMatch;

use crate::Charset;
use crate::bucket::{self, Bucket};

pub const DIRECTORY: OptionSpec = OptionSpec::new("directory", Kind::Path, "The folder to read.").required();
const RECURSIVE: OptionSpec =
    OptionSpec::new("recursive", Kind::Flag, "Reads the folders inside it too.").default("false");
const SETTLE: OptionSpec = OptionSpec::new(
    "settle",
    Kind::Duration,
    "How long a file must stay unchanged to count as complete. Whole lines of plain text do not wait for that.",
)
.default("3s");
const MODE: OptionSpec = OptionSpec::new(
    "mode",
    Kind::Choice(&["contents", "lines", "csv", "ref"]),
    "What a record is: a whole file, a line, a row of CSV as a JSON object, or only the file's path.",
)
.default("contents");
const PATTERN: OptionSpec =
    OptionSpec::new("filename-pattern", Kind::Text, "Reads only files with such names, as *.csv.");
const REGEX: OptionSpec =
    OptionSpec::new("filename-regex", Kind::Text, "The same, by a regular expression for the whole name.");
const CHARSET: OptionSpec = OptionSpec::new(
    "charset",
    Kind::Text,
    "Of lines and CSV. By default it is UTF-8, or UTF-16 with a byte order mark.",
);
const DELAY: OptionSpec =
    OptionSpec::new("delay-when-empty", Kind::Duration, "The pause between looks for new files.").default("1s");
/// AWS charges for each listing.
const DELAY_OF_S3: OptionSpec = DELAY.default("5s");
const DELETE: OptionSpec =
    OptionSpec::new("delete-remote-files", Kind::Flag, "Deletes each object once its records are committed.")
        .default("false");
const MAX_RECORD_SIZE: OptionSpec = OptionSpec::new("max-record-size", Kind::Size, "");

pub const OF_FILE: &[OptionSpec] = &[DIRECTORY, MODE, PATTERN, REGEX, RECURSIVE, CHARSET, SETTLE, DELAY];
pub const OF_S3: &[OptionSpec] = &[
    bucket::BUCKET,
    MODE,
    PATTERN,
    REGEX,
    CHARSET,
    DELAY_OF_S3,
    DELETE,
    bucket::ENDPOINT,
    bucket::REGION,
    bucket::ACCESS_KEY,
    bucket::SECRET_KEY,
];

/// What the topic of dead letters takes by default. A record that is too large only for the output can be replayed from there.
const LARGEST_RECORD: usize = 8_000_000;

pub struct SourceOptions {
    pub location: Location,
    pub mode: Mode,
    pattern: Option<WildMatch>,
    regex: Option<Regex>,
    pub charset: Option<Charset>,
    pub settle: Duration,
    pub delay: Duration,
    pub deletes: bool,
    pub largest_record: usize,
}

pub enum Location {
    Folder { path: PathBuf, is_recursive: bool },
    Bucket(Bucket),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Contents,
    Lines,
    Csv,
    Ref,
}

impl SourceOptions {
    pub fn of_file(options: &Options) -> Result<Self, OptionError> {
        let folder =
            Location::Folder { path: options.require(&DIRECTORY)?, is_recursive: options.require(&RECURSIVE)? };
        Self::read(options, folder, options.require(&SETTLE)?, options.require(&DELAY)?)
    }

    /// An object is whole as soon as it can be seen.
    pub fn of_s3(options: &Options) -> Result<Self, OptionError> {
        Self::read(options, Location::Bucket(Bucket::read(options)?), Duration::ZERO, options.require(&DELAY_OF_S3)?)
    }

    fn read(options: &Options, location: Location, settle: Duration, delay: Duration) -> Result<Self, OptionError> {
        let mode = match &*options.require::<String>(&MODE)? {
            "contents" => Mode::Contents,
            "lines" => Mode::Lines,
            "csv" => Mode::Csv,
            _ => Mode::Ref,
        };
        let regex = options.get::<String>(&REGEX)?.map(|regex| Regex::new(&format!("^(?:{regex})$")));
        let (pattern, deletes) = (options.get::<String>(&PATTERN)?, options.require(&DELETE)?);
        if regex.is_some() && pattern.is_some() {
            return Err(REGEX.error("give either this or --filename-pattern"));
        } else if pattern.as_ref().is_some_and(|pattern| pattern.contains('/')) {
            return Err(PATTERN.error("it is for a file's own name; name its folder in --directory or --bucket"));
        } else if deletes && mode == Mode::Ref {
            return Err(DELETE.error("with --mode=ref a record has only the path, so the object would be lost"));
        }
        Ok(Self {
            location,
            mode,
            pattern: pattern.map(|pattern| WildMatch::new_case_insensitive(pattern.trim())),
            regex: regex.transpose().map_err(|error| REGEX.error(error))?,
            charset: options.get(&CHARSET)?.filter(|_| matches!(mode, Mode::Lines | Mode::Csv)),
            settle,
            delay,
            deletes,
            largest_record: options.get(&MAX_RECORD_SIZE)?.map_or(0, |Size(bytes)| bytes).max(LARGEST_RECORD),
        })
    }

    pub fn wants(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.pattern.iter().all(|pattern| pattern.matches(name)) && self.regex.iter().all(|regex| regex.is_match(name))
    }

    /// Whether each file is one record.
    pub fn takes_whole_files(&self) -> bool {
        matches!(self.mode, Mode::Contents | Mode::Ref)
    }
}
