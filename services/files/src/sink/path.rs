//! Where a record goes. Whatever a record holds, that is inside the sink's folder, and outside the sink's own files.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::Offset;
use leat_core::options::FromOption;
use leat_core::secret::excerpt;
use leat_core::{Message, id, wire};
use leat_expr::Expression;

use super::store::OWN_FOLDER;

/// File systems take 255 bytes in a name, and S3 1024 in a key.
const LONGEST_NAME: usize = 230;
const LONGEST_PATH: usize = 700;
/// Hive's word for the folder of a value that is null, which query engines know.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const TIME_FIELDS: [(&str, &str); 5] = [("yyyy", "%Y"), ("MM", "%m"), ("dd", "%d"), ("HH", "%H"), ("mm", "%M")];

/// `--path`.
#[derive(Default)]
pub struct PathPattern(Vec<Part>);

enum Part {
    Text(String),
    /// For `strftime`.
    Time(String),
    Value(Expression),
}

pub struct Folder {
    /// Empty, or with `/` at its end.
    pub path: String,
    /// The values in it that tell one table from another. Those after `=`, and times, only divide a table.
    pub table: String,
}

impl PathPattern {
    pub fn folder_of(&self, message: &Message) -> Result<Folder, String> {
        let mut folder = Folder { path: String::new(), table: String::new() };
        for part in &self.0 {
            match part {
                Part::Text(text) => folder.path += text,
                Part::Time(format) => {
                    let time = message.record.timestamp.and_then(|ms| Timestamp::from_millisecond(ms).ok());
                    let time = time.ok_or("--path needs the record's timestamp, and it has none")?;
                    write!(folder.path, "{}", Offset::UTC.to_datetime(time).strftime(format))
                        .map_err(|error| error.to_string())?;
                }
                Part::Value(expression) => {
                    let (start, is_partition) = (folder.path.len(), folder.path.ends_with('='));
                    match text_of(expression, message).map_err(|error| format!("--path: {error}"))? {
                        Some(text) => push_escaped(&mut folder.path, &text),
                        None if is_partition => folder.path += NULL_PARTITION,
                        None => {
                            return Err(format!("--path: {} has no value; give it one with ?:", expression.source()));
                        }
                    }
                    folder.table.extend([&folder.path[start..], "/"].into_iter().filter(|_| !is_partition));
                }
            }
        }
        if !folder.path.is_empty() {
            check(&folder.path)?;
            folder.path.push('/');
        }
        Ok(folder)
    }
}

impl FromOption for PathPattern {
    fn from_option(text: &str) -> Result<Self, String> {
        let (mut rest, mut parts, mut outline) = (text.trim().trim_matches('/'), Vec::new(), String::new());
        while !rest.is_empty() {
            let (literal, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            let mut depth = 0;
            let mut closes = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            };
            parts.push(Part::Text(literal.to_owned()));
            outline += literal;
            rest = match after.find(&mut closes) {
                _ if after.is_empty() => after,
                Some(end) => {
                    parts.push(Part::in_braces(&after[1..end])?);
                    outline.push('x');
                    &after[end + 1..]
                }
                None => return Err("a { is never closed".to_owned()),
            };
        }
        if outline.contains('}') {
            return Err("a } has no { before it".to_owned());
        }
        if outline.is_empty() { Ok(Self::default()) } else { check(&outline).map(|()| Self(parts)) }
    }
}

impl Part {
    fn in_braces(text: &str) -> Result<Self, String> {
        if !text.chars().all(|c| "yYMdDhHms-_/.".contains(c)) {
            return Expression::from_option(text).map(Self::Value);
        }
        let format = TIME_FIELDS.iter().fold(text.to_owned(), |text, (field, code)| text.replace(field, code));
        let left = TIME_FIELDS.iter().fold(text.to_owned(), |text, (field, _)| text.replace(field, ""));
        match left.contains(char::is_alphabetic) || left == text {
            true => Err(format!("{{{text}}} is no time; its fields are yyyy, MM, dd, HH and mm")),
            false => check(&format).map(|()| Self::Time(format)),
        }
    }
}

/// As Hive escapes the value of a partition. Readers pass over a name that starts with `.` or `_`, so those are escaped too.
fn push_escaped(path: &mut String, text: &str) {
    for (at, c) in text.char_indices() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^<>|".contains(c) || at == 0 && "._".contains(c) {
            let _ = write!(path, "%{:02X}", c as u32);
        } else {
            path.push(c);
        }
    }
}

/// The file of a record that is written as it is.
pub enum Name {
    File { root: PathBuf, folder: Option<Expression>, name: Result<Expression, String> },
    Object(Option<Expression>),
}

impl Name {
    /// `fixed` is for a record that no expression names.
    pub fn in_folder(
        root: &Path,
        folder: Option<Expression>,
        name: Option<Expression>,
        fixed: String,
    ) -> Result<Self, String> {
        let root = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
        check(&fixed).map(|()| Self::File { root, folder, name: name.ok_or(fixed) })
    }

    pub fn of(&self, message: &Message) -> Result<String, String> {
        let required = |expression: &Expression| {
            text_of(expression, message)?
                .ok_or_else(|| format!("{} gives no name for the record's file", expression.source()))
        };
        let path = match self {
            Self::Object(Some(expression)) => required(expression)?,
            Self::Object(None) => match ["file_relativePath", "file_name"]
                .iter()
                .find_map(|name| wire::get(&message.record.headers, name))
            {
                Some(wire::HeaderValue::Text(name)) => name.into_owned(),
                _ => id::of(&message.record).ok_or("the record has no id to name its object")?.replace('/', "%2F"),
            },
            Self::File { root, folder, name } => {
                let folder = PathBuf::from(folder.as_ref().map(required).transpose()?.unwrap_or_default());
                let name = name.as_ref().map_or_else(|fixed| Ok(fixed.clone()), required)?;
                // Data Flow's expressions give whole paths.
                match folder.strip_prefix(root).unwrap_or(&folder).to_string_lossy().trim_end_matches('/') {
                    "" if folder.as_os_str() != "/" => name,
                    folder => format!("{folder}/{name}"),
                }
            }
        };
        check(&path).map(|()| path)
    }
}

/// `None` for null, or an empty text.
fn text_of(expression: &Expression, message: &Message) -> Result<Option<String>, String> {
    let bytes = expression.evaluate(message).and_then(|value| value.to_key()).map_err(|error| error.to_string())?;
    let text = bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| String::from_utf8(bytes.into()));
    text.transpose().map_err(|_| format!("{} gives bytes that are not text", expression.source()))
}

fn check(path: &str) -> Result<(), String> {
    let names = || path.split('/');
    // `object_store` keeps such names for its own unfinished files.
    let is_reserved = |name: &str| {
        name.split_once('#').is_some_and(|(_, end)| !end.is_empty() && end.bytes().all(|c| c.is_ascii_digit()))
    };
    let fault = if names().any(|name| ["", ".", ".."].contains(&name)) {
        "would leave the sink's folder, or has an empty name"
    } else if names().next().is_some_and(|name| name.eq_ignore_ascii_case(OWN_FOLDER)) || names().any(is_reserved) {
        "has a name that the sink keeps for itself"
    } else if path.contains(|c: char| c.is_control() || c == '\\') {
        "has a backslash or a control character"
    } else if path.len() > LONGEST_PATH || names().any(|name| name.len() > LONGEST_NAME) {
        "is too long"
    } else {
        return Ok(());
    };
    Err(format!("the path {:?} {fault}", excerpt(path, 100)))
}

#[cfg(test)]
mod tests {
    use leat_core::Record;

    use super::*;

    fn message(value: &str) -> Message {
        Record { timestamp: Some(1_748_772_000_000), ..Record::of(serde_json::json!({ "v": value }).to_string()) }
            .into()
    }

    #[test]
    fn a_pattern_has_times_in_utc_and_values() {
        let pattern = PathPattern::from_option("/{payload.v}/dt={yyyy-MM-dd}/{HH/mm}/c={payload.c}/").unwrap();
        let Folder { path, table } = pattern.folder_of(&message("a/b")).unwrap();
        assert_eq!([path, table], ["a%2Fb/dt=2025-06-01/10/00/c=__HIVE_DEFAULT_PARTITION__/", "a%2Fb/"]);
        for wrong in ["a/../b", "{yyyy", "a}", "{YYYY-MM}", "_leat/a", "a//b", "{payload.}", "{}"] {
            assert!(PathPattern::from_option(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn no_value_leads_out_of_the_folder_or_into_the_sinks_own() {
        let (mut random, value) = (fastrand::Rng::with_seed(1), || Expression::from_option("payload.v").ok());
        let pattern = PathPattern::from_option("{payload.v}").unwrap();
        let names = [Name::in_folder("/out".as_ref(), value(), None, "f".into()).unwrap(), Name::Object(value())];
        for _ in 0..3000 {
            let pieces = ["..", ".", "/", "/out", "a", "_leat", "\\", "\0", "%2F", "é"];
            let message = message(&(0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect::<String>());
            let folder = pattern.folder_of(&message).unwrap().path;
            assert_eq!(folder.matches('/').count(), 1);
            for path in names.iter().filter_map(|name| name.of(&message).ok()).chain([folder]) {
                let is_plain = |part| matches!(part, std::path::Component::Normal(_));
                assert!(
                    Path::new(&path).components().all(is_plain) && !Path::new(&path).starts_with(OWN_FOLDER),
                    "{path}"
                );
            }
        }
        assert_eq!(names[0].of(&message("/out/a/")).unwrap(), "a/f");
    }
}
