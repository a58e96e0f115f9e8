//! What the URL of a query asks for.

use axum::http::Uri;
use bytes::Bytes;
use leat_core::app::{MAX_KEY_BYTES, Query};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::page::Cursor;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

#[derive(Clone)]
pub struct Request {
    pub query: Query,
    /// The one key that the path names.
    pub key: Option<Bytes>,
    pub app: Option<String>,
    /// Set by an instance that forwards the query.
    pub partition: Option<i32>,
    uri: Uri,
}

impl Request {
    pub fn parse(uri: &Uri) -> Result<Self, String> {
        let key = uri.path().strip_prefix("/state/").filter(|key| !key.is_empty());
        let key = key.map(|key| percent_decode_str(key).collect::<Bytes>());
        let from = key.clone().unwrap_or_default();
        let query = Query { from, to: key.clone(), starts: 0..=i64::MAX, after: None, limit: DEFAULT_LIMIT };
        let mut request = Self { query, key, app: None, partition: None, uri: uri.clone() };
        // A key is bytes, and a `+` in a time is an offset, so this is not a form's decoding.
        for parameter in uri.query().unwrap_or_default().split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            request.set(name, value).map_err(|reason| format!("`{name}` {reason}"))?;
        }
        let Query { from, to, after, .. } = &request.query;
        let keys = [Some(from), to.as_ref(), after.as_ref().map(|(key, _)| key)];
        if keys.iter().flatten().any(|key| key.len() > MAX_KEY_BYTES) {
            return Err(format!("a key has at most {MAX_KEY_BYTES} bytes"));
        }
        Ok(request)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (query, text) = (&mut self.query, percent_decode_str(value).decode_utf8_lossy());
        let key = || percent_decode_str(&value.replace('+', " ")).collect::<Bytes>();
        match name {
            "from" | "to" if self.key.is_some() => return Err("cannot go with a key in the path".to_owned()),
            "from" => query.from = key(),
            "to" => query.to = Some(key()),
            "since" => query.starts = time(&text)?.max(0)..=*query.starts.end(),
            "until" => query.starts = *query.starts.start()..=time(&text)?,
            "after" => query.after = Some(Cursor::parse(&text).ok_or("is not the `next` of a page")?.into()),
            "limit" => {
                let limit = text.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                query.limit = limit.ok_or(format!("is not a whole number from 1 to {MAX_LIMIT}"))?;
            }
            "app" => self.app = Some(text.into_owned()),
            "partition" => self.partition = Some(text.parse().map_err(|_| "is not a partition number")?),
            _ => return Err("is not a parameter; there are from, to, since, until, limit, after and app".to_owned()),
        }
        Ok(())
    }

    pub fn picks_windows(&self) -> bool {
        self.query.starts != (0..=i64::MAX)
    }

    /// The same query, for the owner of one partition. It names the app, as another may have taken over the port.
    pub fn target_for(&self, group: &str, partition: i32) -> String {
        let (path, given) = (self.uri.path(), self.uri.query().unwrap_or_default());
        let to = self.query.to.as_ref().filter(|_| self.key.is_none());
        let to = to.map(|to| format!("&to={}", percent_encode(to, NON_ALPHANUMERIC))).unwrap_or_default();
        format!("{path}?{given}{to}&app={group}&partition={partition}")
    }
}

fn time(text: &str) -> Result<i64, &'static str> {
    let instant = || text.parse().ok().map(jiff::Timestamp::as_millisecond);
    text.parse().ok().or_else(instant).ok_or("is neither milliseconds nor an instant such as 2025-06-01T12:00:00Z")
}
