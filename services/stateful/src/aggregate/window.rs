//! The kinds of window.

use std::fmt;
use std::time::Duration;

use leat_core::options::FromOption;

/// How many windows one record can fall into.
pub const MAX_WINDOWS_PER_RECORD: usize = 10_000;

/// All lengths are milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// `[start, start + size)`, with starts at multiples of `advance`. It is tumbling if the two are equal.
    Hopping { size: i64, advance: i64 },
    /// `[start, start + size]`, placed by the records.
    Sliding { size: i64 },
    /// From the first to the last of records that are at most `gap` apart.
    Session { gap: i64 },
}

impl Window {
    /// The least watermark at which a window with this end is closed.
    pub fn closes_at(self, end: i64) -> i64 {
        match self {
            Self::Hopping { .. } => end,
            Self::Sliding { .. } => end + 1,
            Self::Session { gap } => end + gap + 1,
        }
    }

    /// A sliding window is built from a neighbour, which may close this much earlier than itself.
    pub fn look_back(self) -> i64 {
        if let Self::Sliding { size } = self { size } else { 0 }
    }

    /// How long after closing a window is still read, to build later ones from.
    pub fn afterlife(self) -> i64 {
        2 * self.look_back()
    }
}

impl FromOption for Window {
    fn from_option(text: &str) -> Result<Self, String> {
        let length = |text: &str| match Duration::from_option(text)?.as_millis() as i64 {
            0 => Err(format!("{:?} is less than a millisecond", text.trim())),
            millis => Ok(millis),
        };
        let (kind, lengths) = text.split_once(':').unwrap_or_default();
        match (&*kind.trim().to_ascii_lowercase(), lengths.split_once('/')) {
            ("tumbling", None) => length(lengths).map(|size| Self::Hopping { size, advance: size }),
            ("sliding", None) => length(lengths).map(|size| Self::Sliding { size }),
            ("session", None) => length(lengths).map(|gap| Self::Session { gap }),
            ("hopping", Some((size, advance))) => match (length(size)?, length(advance)?) {
                (size, advance) if advance > size => {
                    Err("the size comes first, and the advance cannot exceed it".into())
                }
                (size, advance) if size > advance * MAX_WINDOWS_PER_RECORD as i64 => {
                    Err(format!("a record would fall into over {MAX_WINDOWS_PER_RECORD} windows; advance by more"))
                }
                (size, advance) => Ok(Self::Hopping { size, advance }),
            },
            _ => Err(format!("{text:?} is not like tumbling:1m, hopping:5m/1m, sliding:10s or session:30s")),
        }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hopping { size, advance } if size == advance => write!(f, "tumbling:{size}ms"),
            Self::Hopping { size, advance } => write!(f, "hopping:{size}ms/{advance}ms"),
            Self::Sliding { size } => write!(f, "sliding:{size}ms"),
            Self::Session { gap } => write!(f, "session:{gap}ms"),
        }
    }
}
