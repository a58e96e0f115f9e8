//! The position of one file. This is a stored format.

use serde::{Deserialize, Serialize};

use super::origin::File;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Entry {
    /// These three are as the file was last listed.
    pub name: String,
    pub identity: String,
    pub modified_ms: i64,
    /// How much has been read, after decompression and in UTF-8, and the CRC-32 of that.
    pub offset: u64,
    pub crc: u32,
    /// The last bytes before the offset, by which a large file is recognised without reading all of it.
    pub tail: Piece,
    pub records: u64,
    pub lines: u64,
    /// The size and version with which it was read to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<(u64, String)>,
    /// The name that it was first seen under, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_name: Option<String>,
    /// It is compressed or not UTF-8, so the offset is no place in the file.
    #[serde(skip_serializing_if = "is_default")]
    pub is_decoded: bool,
    /// A last line that was sent without its line end. It comes after the offset, as it may yet grow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unended: Option<Piece>,
    /// How much of the file its CSV header was found in.
    #[serde(skip_serializing_if = "is_default")]
    pub sample: usize,
    /// Records that end by here are not sent: they were there before a start at the latest.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: u64,
    /// A part of it is in no record and no dead letter, so it must not be deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub is_incomplete: bool,
    /// Since when no file has had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gone_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Piece(pub usize, pub u32);

impl Piece {
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.len(), crc32fast::hash(bytes))
    }
}

impl Entry {
    /// With its key, which starts the id of each of its records.
    pub fn new(file: &File, first_name: Option<String>) -> (String, Self) {
        let digest = openssl::sha::sha256(
            format!("{}\0{}\0{}\0{}", file.name, file.identity, file.version, file.size).as_bytes(),
        );
        let mut entry = Self { first_name, name: file.name.clone(), ..Self::default() };
        entry.follow(file);
        (digest[..8].iter().map(|byte| format!("{byte:02x}")).collect(), entry)
    }

    /// The file has what was read, whatever it is called now.
    pub fn follow(&mut self, file: &File) {
        let first = self.first_name.take().unwrap_or_else(|| self.name.clone());
        self.first_name = Some(first).filter(|first| *first != file.name);
        (self.name, self.identity, self.modified_ms, self.gone_ms) =
            (file.name.clone(), file.identity.clone(), file.modified_ms, None);
    }

    pub fn original_name(&self) -> &str {
        self.first_name.as_deref().unwrap_or(&self.name)
    }

    pub fn has_finished(&self, file: &File) -> bool {
        self.finished.as_ref().is_some_and(|(size, version)| (*size, version) == (file.size, &file.version))
    }
}

/// The names that a file may have had before rotation gave it a number or a date, or compressed it: `app.log` for
/// `app.log.2.gz`.
pub fn names_before_rotation(name: &str) -> impl Iterator<Item = &str> {
    let plain = name.strip_suffix(".gz").unwrap_or(name);
    let numbered = plain.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c)).len();
    let starts_number = move |at: &usize| matches!(plain.as_bytes()[*at..], [b'.' | b'-' | b'_', b'0'..=b'9', ..]);
    (numbered..plain.len()).filter(starts_number).map(move |at| &plain[..at]).chain((plain != name).then_some(plain))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let stored = concat!(
            r#"{"name":"a.log.1","identity":"1.2","modified_ms":3,"offset":4,"crc":5,"tail":[4,5],"records":1,"lines":2,"#,
            r#""finished":[6,"7.8"],"first_name":"a.log","is_decoded":true,"unended":[2,9],"sample":4,"skipped":1,"#,
            r#""is_incomplete":true,"gone_ms":10}"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Entry>(stored).unwrap()).unwrap(), stored);
    }

    #[test]
    fn only_a_number_or_compression_makes_a_rotated_name() {
        let before = |name| names_before_rotation(name).collect::<Vec<_>>();
        assert_eq!(before("app.log.2.gz"), ["app.log", "app.log.2"]);
        assert_eq!(before("app2-2025-06"), ["app2", "app2-2025"]);
        assert!(before("app.log.bak").is_empty() && before("order1").is_empty());
    }
}
