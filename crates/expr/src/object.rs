use std::fmt;

use crate::json_path::JsonPath;
use crate::pattern::Pattern;

/// The Java objects that are neither numbers, text nor collections.
#[derive(Clone, Debug)]
pub enum Object {
    Builder(String),
    /// What `getClass()` and `T(…)` give: the full name.
    Class(&'static str),
    Pattern(Pattern),
    JsonPath(JsonPath),
}

impl Object {
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Builder(_) => "StringBuilder",
            Self::Class(_) => "Class",
            Self::Pattern(_) => "Pattern",
            Self::JsonPath(_) => "JsonPath",
        }
    }

    pub(crate) fn extent(&self) -> usize {
        if let Self::Builder(text) = self { text.len() } else { 0 }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builder(text) => f.write_str(text),
            Self::Class(name) => write!(f, "class {name}"),
            Self::Pattern(_) | Self::JsonPath(_) => f.write_str(self.type_name()),
        }
    }
}
