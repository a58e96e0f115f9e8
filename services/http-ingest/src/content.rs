//! From a body and its declared type to a payload. Text ends as UTF-8, as every later app reads it.

use std::borrow::Cow;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use leat_core::{Header, wire};
use percent_encoding::percent_decode;

use crate::refusal::Refusal;

pub const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const BATCHES: [&str; 6] = [
    "application/x-ndjson",
    "application/ndjson",
    "application/jsonl",
    "application/x-jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
];

pub struct Payload<'a> {
    pub bytes: Vec<u8>,
    pub content_type: Option<Cow<'a, str>>,
}

/// What becomes of a URL-encoded form.
#[derive(Clone, Copy)]
pub enum Forms {
    Kept,
    AsJson,
    /// The form only wraps a JSON document, which is in this field.
    JsonInField(&'static str),
}

/// What a request says of its body.
pub struct ContentType<'a> {
    declared: Option<&'a str>,
    essence: &'a str,
    charset: &'static Encoding,
}

impl<'a> ContentType<'a> {
    pub fn of(headers: &'a HeaderMap) -> Result<Self, Refusal> {
        let declared = headers.get(CONTENT_TYPE).filter(|value| !value.is_empty()).map(|value| value.to_str());
        let declared = declared.transpose().map_err(|_| Refusal::bad_request("the Content-Type is not ASCII"))?;
        let mut parts = declared.unwrap_or_default().split(';');
        let essence = parts.next().unwrap_or_default().trim();
        let charset = parts.find_map(charset_parameter).map_or(Ok(UTF_8), |label| encoding(label, essence))?;
        Ok(Self { declared, essence, charset })
    }

    pub fn is_batch(&self) -> bool {
        BATCHES.iter().any(|batch| self.essence.eq_ignore_ascii_case(batch))
    }

    pub fn decode(&self, bytes: Vec<u8>, forms: Forms) -> Result<Payload<'a>, Refusal> {
        let is_form = || self.essence.eq_ignore_ascii_case(FORM) && !looks_like_json(&bytes);
        match forms {
            Forms::AsJson if is_form() => return form_as_json(&bytes, self.charset),
            Forms::JsonInField(name) if is_form() => return json_in_field(&bytes, self.charset, name),
            _ => {}
        }
        if self.charset == UTF_8 {
            return Ok(Payload { bytes, content_type: self.declared.map(Cow::Borrowed) });
        }
        let (text, _, is_malformed) = self.charset.decode(&bytes);
        if is_malformed {
            return Err(Refusal::bad_request(format!("the body is not valid {}", self.charset.name())));
        }
        let others = self.declared.unwrap_or_default().split(';').filter(|part| charset_parameter(part).is_none());
        let content_type = others.chain(["charset=UTF-8"]).collect::<Vec<_>>().join(";");
        Ok(Payload { bytes: text.into_owned().into_bytes(), content_type: Some(content_type.into()) })
    }
}

fn charset_parameter(parameter: &str) -> Option<&str> {
    let (name, value) = parameter.split_once('=')?;
    name.trim().eq_ignore_ascii_case("charset").then(|| value.trim().trim_matches('"'))
}

fn encoding(label: &str, essence: &str) -> Result<&'static Encoding, Refusal> {
    let encoding = Encoding::for_label_no_replacement(label.as_bytes());
    // Only what expressions read as text is converted: other formats may state their encoding inside.
    let is_text = || wire::is_text(&[Header::new(wire::CONTENT_TYPE, essence.as_bytes())].into_iter().collect());
    if encoding == Some(UTF_8) || !is_text() {
        return Ok(UTF_8);
    }
    encoding.ok_or_else(|| {
        Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the charset {label:?} is not supported; use UTF-8"))
    })
}

/// `curl -d` calls everything a form. A real one has its brackets escaped, or at least does not begin with one.
fn looks_like_json(bytes: &[u8]) -> bool {
    matches!(without_bom(bytes).trim_ascii_start().first(), Some(b'{' | b'['))
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub fn query_as_json(query: &str) -> Result<Payload<'static>, Refusal> {
    form_as_json(query.as_bytes(), UTF_8)
}

/// A JSON object with a list of values for each field, as Data Flow writes it.
fn form_as_json(form: &[u8], charset: &'static Encoding) -> Result<Payload<'static>, Refusal> {
    let bytes = serde_json::to_vec(&fields(form, charset)?).map_err(|error| Refusal::bad_request(error.to_string()))?;
    Ok(Payload { bytes, content_type: Some(JSON.into()) })
}

fn json_in_field(form: &[u8], charset: &'static Encoding, name: &str) -> Result<Payload<'static>, Refusal> {
    match fields(form, charset)?.swap_remove(name).unwrap_or_default().try_into() {
        Ok::<[String; 1], _>([json]) => Ok(Payload { bytes: json.into_bytes(), content_type: Some(JSON.into()) }),
        Err(_) => {
            Err(Refusal::bad_request(format!("the form must have one field `{name}`; or send the body as {JSON}")))
        }
    }
}

fn fields(form: &[u8], charset: &'static Encoding) -> Result<IndexMap<String, Vec<String>>, Refusal> {
    let decode = |escaped: &[u8]| {
        let spaced: Vec<u8> = escaped.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        let bytes = Cow::from(percent_decode(&spaced));
        charset.decode_without_bom_handling_and_without_replacement(&bytes).map(Cow::into_owned).ok_or_else(|| {
            Refusal::bad_request(format!("a field of the form or query is not valid {}", charset.name()))
        })
    };
    let mut fields = IndexMap::<String, Vec<String>>::new();
    for field in without_bom(form).trim_ascii_end().split(|&byte| byte == b'&').filter(|field| !field.is_empty()) {
        let mut parts = field.splitn(2, |&byte| byte == b'=');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        fields.entry(decode(name)?).or_default().push(decode(value)?);
    }
    Ok(fields)
}
