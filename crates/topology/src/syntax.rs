//! Streams as written, before anything is known of the apps that they name.

use indexmap::IndexMap;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};

use crate::value;

/// Names and values in the order written.
pub type Arguments = IndexMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub streams: Vec<Stream>,
    /// Named chains of steps, which any app can run with `--function-definition`.
    pub functions: Arguments,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stream {
    #[serde(skip)]
    pub name: Option<String>,
    pub from: Option<String>,
    pub from_options: Arguments,
    pub apps: Vec<AppNode>,
    pub to: Option<String>,
    /// The apps were joined by `||`: no topic is put between them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unwired: bool,
    /// Deployment properties.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub properties: Arguments,
}

#[derive(Clone, Debug, Eq, Serialize)]
pub struct AppNode {
    pub app: String,
    pub label: String,
    pub options: Arguments,
    /// The options that were written more than once. As in Data Flow, the last counts.
    #[serde(skip)]
    pub repeated: Vec<String>,
}

impl Stream {
    /// The stream in the stream language, without its name and properties.
    pub fn definition(&self) -> String {
        let with_options = |start: String, options: &Arguments| {
            options.iter().fold(start, |text, (name, given)| format!("{text} --{name}={}", value::write(given)))
        };
        let app = |AppNode { app, label, options, .. }: &AppNode| {
            with_options(if label == app { app.clone() } else { format!("{label}: {app}") }, options)
        };
        let apps = self.apps.iter().map(app).collect::<Vec<_>>().join(if self.unwired { " || " } else { " | " });
        let from = self.from.iter().map(|topic| with_options(format!(":{topic}"), &self.from_options));
        from.chain([apps]).chain(self.to.iter().map(|topic| format!(":{topic}"))).collect::<Vec<_>>().join(" > ")
    }
}

/// An option that was overridden has no effect, so it makes no difference.
impl PartialEq for AppNode {
    fn eq(&self, other: &Self) -> bool {
        (&self.app, &self.label, &self.options) == (&other.app, &other.label, &other.options)
    }
}

impl AppNode {
    /// What stands between two destinations that have no app between them.
    pub(crate) fn bridge() -> Self {
        Self { app: "bridge".to_owned(), label: "bridge".to_owned(), options: Arguments::new(), repeated: Vec::new() }
    }
}

impl From<Stream> for Topology {
    fn from(stream: Stream) -> Self {
        Self { streams: vec![stream], ..Self::default() }
    }
}

impl Topology {
    /// Each stream with its name. One that has none is `main`, or among several is named for its place.
    pub fn named_streams(&self) -> impl Iterator<Item = (String, &Stream)> {
        let unnamed = self.streams.iter().filter(|stream| stream.name.is_none()).count();
        let default =
            move |index: usize| if unnamed == 1 { "main".to_owned() } else { format!("stream-{}", index + 1) };
        (self.streams.iter().enumerate())
            .map(move |(index, stream)| (stream.name.clone().unwrap_or_else(|| default(index)), stream))
    }
}

/// Writes a topology file.
impl Serialize for Topology {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut streams = IndexMap::new();
        for (name, stream) in self.named_streams() {
            if streams.insert(name.clone(), stream).is_some() {
                return Err(S::Error::custom(format!("two streams are called `{name}`")));
            }
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("streams", &streams)?;
        if !self.functions.is_empty() {
            map.serialize_entry("functions", &self.functions)?;
        }
        map.end()
    }
}

pub(crate) const STREAM_NAME_RULE: &str = "a stream's name starts with a letter and has letters, digits, '-' and '_'";

pub(crate) fn is_stream_name(name: &str) -> bool {
    is_identifier(name) && !name.starts_with(|c: char| c.is_ascii_digit())
}

pub(crate) fn is_identifier(word: &str) -> bool {
    word.starts_with(starts_identifier) && word.chars().all(continues_identifier)
}

pub(crate) fn starts_identifier(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(crate) fn continues_identifier(c: char) -> bool {
    starts_identifier(c) || matches!(c, '$' | '-')
}
