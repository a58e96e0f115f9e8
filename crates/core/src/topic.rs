//! The names of topics and groups.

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

pub fn dead_letters(topic: &str, group: &str) -> String {
    format!("error.{topic}.{group}")
}

/// Where dead letters are replayed to. Only that group reads it.
pub fn retries(topic: &str, group: &str) -> String {
    format!("retry.{topic}.{group}")
}

/// Remembers which of a group's dead letters were replayed or discarded.
pub fn settled(group: &str) -> String {
    format!("settled.{group}")
}
