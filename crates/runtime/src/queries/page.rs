//! The answer to a query, as clients and other instances read it.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::{Buf, Bytes};
use jiff::Timestamp;
use leat_core::app::{Query, Row};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A page ends early once its values pass this size.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// The rows that are read at a time, so that large ones cannot take a page far past its size.
const ROWS_AT_ONCE: usize = 32;

#[derive(Default, Deserialize, Serialize)]
pub struct Page {
    pub rows: Vec<Item>,
    /// The `after` of the next page, if there may be one.
    next: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Item {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(rename = "windowStart", skip_serializing_if = "Option::is_none")]
    window_start: Option<String>,
    #[serde(rename = "windowEnd", skip_serializing_if = "Option::is_none")]
    window_end: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    timestamp: i64,
}

/// The place of a row in the order of all rows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    key: Bytes,
    start: i64,
}

impl Page {
    /// Reads the page of one partition.
    pub fn read(answer: impl Fn(&Query) -> Vec<Row>, mut query: Query) -> Self {
        let (limit, mut rows, mut bytes) = (query.limit, Vec::new(), 0);
        loop {
            // One row more than is wanted shows whether there is a next page.
            query.limit = ROWS_AT_ONCE.min(limit + 1 - rows.len());
            let found = answer(&query);
            let is_last = found.len() < query.limit;
            for row in found {
                if rows.len() == limit || bytes > MAX_PAGE_BYTES {
                    return Self { rows, next: query.after.map(|(key, start)| Cursor { key, start }.text()) };
                }
                bytes += row.key.len() + row.value.len();
                query.after = Some((row.key.clone(), row.window.map_or(0, |(start, _)| start)));
                rows.push(Item::of(&row));
            }
            if is_last {
                return Self { rows, next: None };
            }
        }
    }

    /// The first rows of several partitions. It stops where one of them stopped, as that one may have more there.
    pub fn merge(pages: Vec<Self>, limit: usize) -> Result<Self, String> {
        let mut end = pages.iter().filter_map(|page| Cursor::parse(page.next.as_ref()?)).min();
        let placed = pages.into_iter().flat_map(|page| page.rows).map(|item| Some((item.cursor()?, item)));
        let mut rows: Vec<_> = placed.collect::<Option<_>>().ok_or("another instance answered with a broken row")?;
        rows.retain(|(cursor, _)| end.as_ref().is_none_or(|end| cursor <= end));
        rows.sort_by(|left, right| left.0.cmp(&right.0));
        let mut bytes = 0;
        let has_room = |(_, item): &&(Cursor, Item)| {
            bytes += item.size();
            bytes - item.size() <= MAX_PAGE_BYTES
        };
        let count = rows.iter().take(limit).take_while(has_room).count();
        if rows.len() > count {
            rows.truncate(count);
            end = rows.last().map(|(cursor, _)| cursor.clone());
        }
        Ok(Self { rows: rows.into_iter().map(|(_, item)| item).collect(), next: end.map(|end| end.text()) })
    }

    /// If it has stopped short, no row with a later key can join it.
    pub fn last_key(&self) -> Option<Bytes> {
        Some(Cursor::parse(self.next.as_ref()?)?.key)
    }
}

impl Item {
    fn of(row: &Row) -> Self {
        let instant = |millis| Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX).to_string();
        let key = str::from_utf8(&row.key).ok().map(str::to_owned);
        let value = str::from_utf8(&row.value).ok().and_then(|text| {
            let as_json = RawValue::from_string(text.to_owned()).ok();
            // Text that happens to be a JSON string or null is still text.
            let as_json = as_json.filter(|json| !json.get().starts_with(['"', 'n']));
            as_json.or_else(|| serde_json::value::to_raw_value(text).ok())
        });
        Self {
            key_base64: key.is_none().then(|| BASE64_STANDARD.encode(&row.key)),
            value_base64: value.is_none().then(|| BASE64_STANDARD.encode(&row.value)),
            window_start: row.window.map(|(start, _)| instant(start)),
            window_end: row.window.map(|(_, end)| instant(end)),
            timestamp: row.timestamp,
            key,
            value,
        }
    }

    fn size(&self) -> usize {
        let texts = [self.key.as_deref(), self.key_base64.as_deref(), self.value_base64.as_deref()];
        texts.into_iter().chain([self.value.as_deref().map(RawValue::get)]).flatten().map(str::len).sum()
    }

    fn cursor(&self) -> Option<Cursor> {
        let key = match &self.key {
            Some(text) => text.clone().into(),
            None => BASE64_STANDARD.decode(self.key_base64.as_ref()?).ok()?.into(),
        };
        let start = self.window_start.as_ref().map_or(Ok(0), |text| text.parse().map(Timestamp::as_millisecond));
        Some(Cursor { key, start: start.ok()? })
    }
}

impl Cursor {
    const FORMAT_VERSION: u8 = 1;

    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = Bytes::from(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?);
        bytes.try_get_u8().ok().filter(|version| *version == Self::FORMAT_VERSION)?;
        let start = bytes.try_get_i64().ok().filter(|start| *start >= 0)?;
        Some(Self { start, key: bytes })
    }

    fn text(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([&[Self::FORMAT_VERSION][..], &self.start.to_be_bytes(), &self.key].concat())
    }
}

impl From<Cursor> for (Bytes, i64) {
    fn from(Cursor { key, start }: Cursor) -> Self {
        (key, start)
    }
}
