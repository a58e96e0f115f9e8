//! The `file` and `s3` apps. Each is a [`source`] at the start of a stream, and a [`sink`] at its end.
//!
//! A folder and a [`bucket`] differ only in how their files are listed, read and written.

mod bucket;
mod sink;
mod source;
#[cfg(test)]
mod tests;

use leat_core::app::{AppSpec, Image};
use leat_core::options::FromOption;

pub static APPS: &[&AppSpec] = &[&source::FILE, &source::S3, &sink::FILE, &sink::S3];

const IMAGE: Image = Image::Shared("leat-files");

#[derive(Clone, Copy)]
struct Charset(&'static encoding_rs::Encoding);

impl FromOption for Charset {
    fn from_option(text: &str) -> Result<Self, String> {
        let known = encoding_rs::Encoding::for_label_no_replacement(text.as_bytes());
        known.map(Self).ok_or_else(|| format!("{text:?} is not a character set such as UTF-8 or windows-1252"))
    }
}
