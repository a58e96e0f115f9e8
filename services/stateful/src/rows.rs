//! Answers queries from [`Space::Rows`].

use bytes::Bytes;
use leat_core::app::{Query, Row, View};
use serde::de::DeserializeOwned;

use crate::layout::{Key, Space, load_range};

/// `to_row` is given a key, a window's start and what is stored there.
pub fn answer<T: DeserializeOwned>(
    view: &dyn View,
    query: &Query,
    to_row: fn(Bytes, i64, T) -> Option<Row>,
) -> Vec<Row> {
    let (since, until) = (*query.starts.start(), *query.starts.end());
    // The next place after a row that the query may want, which skips the windows that it does not.
    let after = |key: &[u8], start: i64| {
        Space::Rows.of(key).number(if start >= until { i64::MAX } else { since.max(start + 1) })
    };
    let first = Space::Rows.of(&query.from).number(since);
    let resumed = query.after.as_ref().map(|(key, start)| after(key, *start)).filter(|resumed| **resumed > *first);
    let end = query.to.as_ref().map_or(Space::Rows.end(), |to| Space::Rows.of(to).number(until.saturating_add(1)));
    let (mut from, mut rows) = (resumed.unwrap_or(first), Vec::new());
    while rows.len() < query.limit {
        let wanted = query.limit - rows.len();
        let mut found = 0;
        for (stored, value) in load_range(view, from.clone()..end.clone(), wanted) {
            let Some((key, start)) = Key::parse(&stored) else { continue };
            found += 1;
            from = after(&key, start);
            rows.extend(to_row(key, start, value).filter(|_| query.starts.contains(&start)));
        }
        if found < wanted {
            break;
        }
    }
    rows
}
