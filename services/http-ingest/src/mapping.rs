//! Which parts of a request become a record's key and headers.

use axum::http::header::{self, HOST};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use bytes::Bytes;
use leat_core::options::{OptionError, OptionSpec, Options};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Record, id};
use smallvec::SmallVec;
use wildmatch::WildMatch;

use crate::options;
use crate::refusal::Refusal;

/// Spring's standard request headers, less credentials and those that only describe the transfer.
const STANDARD: [&str; 21] = [
    "Host",
    "User-Agent",
    "Accept",
    "Accept-Encoding",
    "Accept-Language",
    "Accept-Charset",
    "Accept-Ranges",
    "Cache-Control",
    "Date",
    "From",
    "If-Match",
    "If-Modified-Since",
    "If-None-Match",
    "If-Range",
    "If-Unmodified-Since",
    "Max-Forwards",
    "Pragma",
    "Range",
    "Referer",
    "Via",
    "Warning",
];
/// No pattern matches these: they are secret, or no longer true of the record.
static ONLY_BY_NAME: [HeaderName; 11] = [
    header::AUTHORIZATION,
    header::PROXY_AUTHORIZATION,
    header::COOKIE,
    header::CONNECTION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::EXPECT,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];
const REQUEST_URL: &str = "http_requestUrl";
const REQUEST_METHOD: &str = "http_requestMethod";
/// What a database can index.
const MAX_ID_BYTES: usize = 255;

pub struct Mapping {
    pub key_header: Option<HeaderName>,
    /// Each with the spelling to write, since Spring's expressions mind letter case.
    named: HeaderMap<String>,
    patterns: Vec<WildMatch>,
    scheme: &'static str,
}

impl Mapping {
    pub fn from_options(given: &Options, key_header: &OptionSpec, mapped: &OptionSpec) -> Result<Self, OptionError> {
        let (mut named, mut patterns) = (HeaderMap::default(), Vec::new());
        let items: Vec<String> = given.require(mapped)?;
        let names = items.iter().flat_map(|item| match item.eq_ignore_ascii_case("HTTP_REQUEST_HEADERS") {
            true => STANDARD.to_vec(),
            false => vec![item.as_str()],
        });
        for spelling in names.chain(["traceparent", "tracestate"]) {
            let name = options::header_name(spelling, mapped)?;
            if spelling.starts_with('!') {
                return Err(mapped.error(format!("{spelling:?} cannot exclude a header; list those to keep")));
            } else if spelling.contains('*') {
                patterns.push(WildMatch::new(name.as_str()));
            } else if name == header::CONTENT_TYPE || spelling.eq_ignore_ascii_case(wire::CONTENT_TYPE) {
                // It is kept anyway, and Data Flow definitions have to name it.
            } else if is_reserved(name.as_str()) {
                return Err(mapped.error(format!("{spelling:?} is a header that only apps may set")));
            } else {
                named.insert(name, spelling.to_owned());
            }
        }
        let scheme = if given.given(options::TLS_CERT.name).is_some() { "https" } else { "http" };
        Ok(Self { key_header: options::header(given, key_header)?, named, patterns, scheme })
    }

    /// A record with all but its value.
    pub fn record(&self, head: &Parts, content_type: Option<&str>, id: Option<&[u8]>) -> Result<Record, Refusal> {
        let key = self.key_header.as_ref().map(|name| only_value(&head.headers, name)).transpose()?.flatten();
        let mut record = Record { key: key.map(Bytes::copy_from_slice), ..Record::default() };
        if let Some(id) = id.filter(|id| !id.is_empty()) {
            if id.len() > MAX_ID_BYTES {
                return Err(Refusal::bad_request(format!("the id is over the limit of {MAX_ID_BYTES} bytes")));
            }
            id::set_chosen(&mut record, id);
        }

        let mut values = SmallVec::<[(&str, HeaderValue<'_>); 12]>::new();
        for name in head.headers.keys() {
            values.extend(self.spelling(name).map(|spelling| (spelling, value(&head.headers, name))));
        }
        values.extend(content_type.map(|content_type| (wire::CONTENT_TYPE, HeaderValue::text(content_type))));
        values.push((REQUEST_URL, HeaderValue::text(self.url(head))));
        values.push((REQUEST_METHOD, HeaderValue::text(head.method.as_str())));
        wire::set(&mut record.headers, &values);
        Ok(record)
    }

    fn spelling<'a>(&'a self, name: &'a HeaderName) -> Option<&'a str> {
        self.named.get(name).map(String::as_str).or_else(|| {
            let is_matched = self.patterns.iter().any(|pattern| pattern.matches(name.as_str()));
            (is_matched && !ONLY_BY_NAME.contains(name) && !is_reserved(name.as_str())).then(|| name.as_str())
        })
    }

    fn url(&self, head: &Parts) -> String {
        let host = head.uri.authority().map(|authority| authority.as_str().rsplit('@').next().unwrap_or_default());
        let host = host.or_else(|| head.headers.get(HOST)?.to_str().ok()).unwrap_or_default();
        [self.scheme, "://", host, head.uri.path_and_query().map_or("/", |url| url.as_str())].concat()
    }
}

/// Whether Leat or Spring gives the header a meaning of its own. Names arrive in lower case, and are looked up in any.
fn is_reserved(name: &str) -> bool {
    ["leat_", "spring_", "spring.", "kafka_", "scst_", "http_request"].iter().any(|prefix| name.starts_with(prefix))
        || matches!(name, "contenttype" | "originalcontenttype")
}

/// For a header that decides where a record goes or what it is, and so must not be ambiguous.
pub fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a [u8]>, Refusal> {
    let mut values = headers.get_all(name).iter();
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        return Err(Refusal::bad_request(format!("the header {name} has several values; send one")));
    }
    Ok(first.map(|value| value.as_bytes()))
}

/// Text, or a list for a repeated header.
fn value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> HeaderValue<'a> {
    let values: SmallVec<[&[u8]; 1]> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
    match values[..] {
        [bytes] => str::from_utf8(bytes).map_or(HeaderValue::Bytes(bytes.into()), HeaderValue::text),
        _ => HeaderValue::texts(values),
    }
}
