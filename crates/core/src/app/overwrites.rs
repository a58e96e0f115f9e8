//! What `leat dlq replay` needs to know of apps, to tell which row a record would overwrite without running them.
//!
//! Both types are stored in Kafka, so they have names only.

use serde::{Deserialize, Serialize};

use crate::json;

/// How a record finds the row that it replaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Overwrites {
    /// The JSON fields that are the row's key.
    pub fields: Vec<String>,
    /// Those of the fields whose values have many spellings, as a time has. Any two of their values may be the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inexact_fields: Vec<String>,
    /// What holds where there are no such fields, or a record lacks them.
    pub otherwise: FallbackKey,
    /// A lower version leaves the row alone. A tombstone has no version, and leaves none behind.
    pub has_version: bool,
    /// Records whose header names another table never share a row.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_by_table: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FallbackKey {
    #[default]
    RecordKey,
    /// The record's key stands for its row. A record without one has its row's key in a payload that is encoded, and
    /// so may replace any row.
    RecordKeyOrUnknown,
    /// Each of several tables has its own key, in fields of the same names. Only a change event says which those are, so
    /// any other record may replace any row.
    OfEachTable,
    /// The record replaces no row.
    None,
    /// An expression works the key out, so the record may replace any row.
    Unknown,
}

impl Overwrites {
    pub fn with_unknown_key(has_version: bool) -> Self {
        Self { otherwise: FallbackKey::Unknown, has_version, ..Self::default() }
    }

    /// The same, for a record that has yet to pass steps which leave only this much of it as it is.
    pub fn before(&self, steps: &Unchanged) -> Self {
        match self.otherwise {
            _ if !self.fields.iter().all(|field| steps.has_field(field)) => Self::with_unknown_key(self.has_version),
            FallbackKey::RecordKey | FallbackKey::RecordKeyOrUnknown | FallbackKey::OfEachTable if !steps.key => {
                Self { otherwise: FallbackKey::Unknown, ..self.clone() }
            }
            _ => self.clone(),
        }
    }
}

/// What an app or a step is sure to leave as it is, in every record that it passes on. By default that is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Unchanged {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub key: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub payload: bool,
    /// The top-level JSON fields that stay in a payload which changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// If there are any, then all top-level fields but these stay. `fields` is then empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
}

impl Unchanged {
    pub const ALL: Self = Self { key: true, payload: true, fields: Vec::new(), changed: Vec::new() };
    pub const KEY: Self = Self { key: true, payload: false, fields: Vec::new(), changed: Vec::new() };
    pub const PAYLOAD: Self = Self { key: false, payload: true, fields: Vec::new(), changed: Vec::new() };

    /// What is left of a record that passes this step, and then the next.
    pub fn then(&self, next: &Self) -> Self {
        let (listed, other) = if self.fields.is_empty() { (next, self) } else { (self, next) };
        let keep_the_rest = [self, next].iter().all(|step| step.payload || !step.changed.is_empty());
        Self {
            key: self.key && next.key,
            payload: self.payload && next.payload,
            fields: listed.fields.iter().filter(|field| other.has_field(field)).cloned().collect(),
            changed: self.changed.iter().chain(&next.changed).filter(|_| keep_the_rest).cloned().collect(),
        }
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    fn has_field(&self, name: &str) -> bool {
        let lists = |fields: &[String]| fields.iter().any(|field| json::loose(field) == json::loose(name));
        self.payload || lists(&self.fields) || !self.changed.is_empty() && !lists(&self.changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_past_several_steps_only_if_it_is_past_each() {
        let mut random = fastrand::Rng::with_seed(1);
        let some_fields = |random: &mut fastrand::Rng, names: [&str; 2]| {
            names.into_iter().filter(|_| random.bool()).map(str::to_owned).collect()
        };
        for _ in 0..500 {
            let [first, second] = [["user_id", "day"], ["userId", "Day"]].map(|names| match random.u8(..3) {
                0 => Unchanged { key: random.bool(), ..Unchanged::PAYLOAD },
                1 => Unchanged { key: random.bool(), fields: some_fields(&mut random, names), ..Unchanged::KEY },
                _ => Unchanged { key: random.bool(), changed: some_fields(&mut random, names), ..Unchanged::KEY },
            });
            let sink = Overwrites { fields: some_fields(&mut random, ["USER_ID", "day"]), ..Overwrites::default() };
            assert_eq!(sink.before(&first.then(&second)), sink.before(&second).before(&first), "{first:?} {second:?}");
            assert_eq!(sink.before(&Unchanged::ALL), sink);
            assert_eq!(sink.before(&Unchanged::default()), Overwrites::with_unknown_key(false));
        }
    }
}
