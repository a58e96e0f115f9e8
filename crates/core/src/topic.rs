//! The names of topics and groups.

use crate::options::FromOption;

const MAX_LENGTH: usize = 249;

/// Checks a name by Kafka's rules. The error says what is wrong with it.
pub fn validate(name: &str) -> Result<(), String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if name.len() > MAX_LENGTH {
        Err(format!("a topic name has at most {MAX_LENGTH} characters, and this one has {}", name.len()))
    } else if let Some(illegal) = name.chars().find(|&c| !is_legal(c)) {
        Err(format!("{name:?} is not a topic name: it has {illegal:?}; use letters, digits, '.', '_' and '-'"))
    } else if matches!(name, "" | "." | "..") {
        Err(format!("{name:?} is not a topic name; use letters, digits, '.', '_' and '-'"))
    } else {
        Ok(())
    }
}

/// Both the topic that an app writes and the group that it reads as.
pub fn of_app(stream: &str, label: &str) -> String {
    format!("{stream}.{label}")
}

/// What `--topic-prefix` puts before every name that Leat makes up. It is usually empty.
///
/// A group's name starts with it already, and so do the names that start with a group's or a stream's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Prefix(String);

impl Prefix {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn dead_letters(&self, topic: &str, group: &str) -> String {
        format!("{}error.{topic}.{group}", self.0)
    }

    /// Where dead letters are replayed to. Only that group reads it.
    pub fn retries(&self, topic: &str, group: &str) -> String {
        format!("{}retry.{topic}.{group}", self.0)
    }

    /// The topic whose dead letters are replayed to this one, if it is a retry topic of the group.
    pub fn retried<'a>(&self, name: &'a str, group: &str) -> Option<&'a str> {
        name.strip_prefix(&self.0)?.strip_prefix("retry.")?.strip_suffix(group)?.strip_suffix('.')
    }

    /// Whether a name is among those of dead letters and replays. A record must not be able to talk its way into one.
    pub fn reserves(&self, name: &str) -> bool {
        name.strip_prefix(&self.0)
            .is_some_and(|rest| ["error.", "retry.", "settled."].iter().any(|it| rest.starts_with(it)))
    }

    /// Remembers which of a group's dead letters were replayed or discarded.
    pub fn settled(&self, group: &str) -> String {
        format!("{}settled.{group}", self.0)
    }
}

impl FromOption for Prefix {
    fn from_option(text: &str) -> Result<Self, String> {
        let prefix = Self::new(text);
        if prefix.0.is_empty() { Ok(prefix) } else { validate(&prefix.0).map(|()| prefix) }
    }
}

/// The group whose retry topic for `topic` has this name, under whichever prefix.
pub fn reader_of<'a>(retries: &'a str, topic: &str) -> Option<&'a str> {
    let (prefix, group) = retries.split_once(&Prefix::default().retries(topic, ""))?;
    group.starts_with(prefix).then_some(group)
}

/// Ends the name of the topic in which a stream remembers itself. A label has no dot, so no app's topic ends so.
pub const JOURNAL_SUFFIX: &str = ".leat.journal";

pub fn journal(stream: &str) -> String {
    format!("{stream}{JOURNAL_SUFFIX}")
}

/// Where the sources of a stream keep their positions.
pub fn positions(stream: &str) -> String {
    format!("{stream}.leat.positions")
}

/// Where an app with fused steps notes which of them has filtered a record out.
pub fn filtered(group: &str) -> String {
    format!("{group}.leat.filtered")
}

/// Where `leat send` notes how much of each file it has loaded into a topic.
pub fn sent(topic: &str) -> String {
    format!("{topic}.leat.sent")
}

/// The stream of a group or topic that is called `<stream>.<label>`.
pub fn stream_of(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(stream, _)| stream).filter(|stream| !stream.is_empty())
}

/// Whether a broker has given a topic a real id. Kafka before 2.8, and some brokers that only speak its protocol,
/// report the all-zero id for every topic.
pub fn is_real_id(id: &str) -> bool {
    !id.bytes().all(|digit| digit == b'A')
}

/// Whether a topic was deleted and made again between two sightings of its id.
pub fn was_made_again(former_id: &str, id: &str) -> bool {
    former_id != id && is_real_id(former_id) && is_real_id(id)
}

/// What tells a topic from all others, in the id of a record or the key of a marker.
pub fn id_or_name<'a>(id: &'a str, name: &'a str) -> &'a str {
    if is_real_id(id) { id } else { name }
}
