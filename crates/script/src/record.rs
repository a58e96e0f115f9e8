//! What a record looks like to a script, and how its results become records.

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Decimal, Message, PayloadType, json, without_bom};
use rquickjs::{Array, Ctx, Error, Exception, IntoJs, Result, TypedArray, Value};

use crate::fields;
use crate::source::Source;

/// The name of the errors that are Leat's own, here and in `prelude.js`. They have no line.
pub const OWN_ERROR: &str = "LeatError";

// The `Kind` of `prelude.js`.
const TEXT: u8 = 0;
const JSON: u8 = 1;
const NUMBER: u8 = 2;
const BYTES: u8 = 3;

/// The payload, how to read it (the `Reading` of `prelude.js`), the headers as JSON, and the key.
pub fn arguments<'js>(
    ctx: &Ctx<'js>,
    source: &Source,
    message: &Message,
) -> Result<(Value<'js>, u8, Option<String>, Value<'js>)> {
    let bytes = |bytes: &[u8]| TypedArray::new_copy(ctx.clone(), bytes).map(TypedArray::into_value);
    let (record, is_number) = (&message.record, message.payload_type != PayloadType::ByContentType);
    let payload = record.value.as_deref().unwrap_or_default();
    let (payload, reading) = if is_number || wire::is_text(&record.headers) {
        let text =
            str::from_utf8(payload).map_err(|error| refuse(ctx, &format!("the payload is not UTF-8: {error}")))?;
        let text = without_bom(text);
        let is_json = is_number || is_json(text, message);
        let named = source.fields.as_ref().filter(|_| is_json).and_then(|names| fields::only(names, text));
        let text = named.as_deref().unwrap_or(text);
        (text.into_js(ctx)?, u8::from(is_json) + u8::from(is_json && may_lose_digits(text)))
    } else {
        (bytes(payload)?, 0)
    };
    let headers = source.reads_headers.then(|| leat_expr::Value::Headers(message).to_json()).transpose();
    let key = match record.key.as_deref().filter(|_| source.reads_key) {
        Some(key) => str::from_utf8(key).map_or_else(|_| bytes(key), |text| text.into_js(ctx))?,
        None => Value::new_null(ctx.clone()),
    };
    Ok((payload, reading, headers.map_err(|error| refuse(ctx, &error.to_string()))?, key))
}

/// Broken JSON counts, so that it is rejected: as a string, each of its fields would read as undefined. A line of a log
/// often starts with a bracket, though.
fn is_json(text: &str, message: &Message) -> bool {
    let content_type = || wire::content_type(&message.record.headers).unwrap_or_default().to_ascii_lowercase();
    let is_sound = || json::read_value(text).is_some();
    match text.trim_ascii_start().as_bytes().first() {
        Some(b'{') => !content_type().starts_with("text/") || is_sound(),
        Some(b'[') => content_type().contains("json") || is_sound(),
        _ => false,
    }
}

/// Whether it has something like a number of over 15 digits, or with an exponent of three. Most documents have neither,
/// and are parsed far more quickly.
fn may_lose_digits(json: &str) -> bool {
    let (mut digits, mut is_exponent, mut before) = (0, false, b' ');
    json.bytes().any(|byte| {
        match byte {
            b'0'..=b'9' => digits += 1,
            b'.' => {}
            b'+' | b'-' if is_exponent && digits == 0 => {}
            _ => (digits, is_exponent) = (0, matches!(byte, b'e' | b'E') && before.is_ascii_digit()),
        }
        before = byte;
        digits > if is_exponent { 2 } else { 15 }
    })
}

/// Whether the nearest double is written as the same number again.
pub fn fits_double(digits: String) -> bool {
    let value = |text: &str| Decimal::parse(text).map(|number| number.scientific());
    digits.parse::<f64>().is_ok_and(|double| value(&format!("{double:e}")) == value(&digits))
}

/// `outputs` has three items for each record, as `prelude.js` describes.
pub fn outputs(ctx: &Ctx<'_>, outputs: &Array<'_>, input: &Message, most_bytes: usize) -> Result<Vec<Message>> {
    let mut size = 0;
    let output = |at: usize| {
        let (kind, changes): (u8, Option<String>) = (outputs.get(at)?, outputs.get(at + 2)?);
        let payload = match outputs.get::<String>(at + 1) {
            Err(Error::Utf8(_)) => return Err(refuse(ctx, "the script gave half of a UTF-16 surrogate pair")),
            text if kind == BYTES => BASE64_STANDARD.decode(text?).map_err(|error| refuse(ctx, &error.to_string()))?,
            text => text?.into_bytes(),
        };
        let mut message = with_payload(input, kind, payload);
        if let Some(changes) = changes {
            change_headers(&mut message, &changes).map_err(|error| refuse(ctx, &error.to_string()))?;
        }
        // The engine holds a string once, however often it is emitted.
        size += message.record.size();
        if size > most_bytes { Err(Error::Allocation) } else { Ok(message) }
    };
    (0..outputs.len()).step_by(3).map(output).collect()
}

/// The content type changes only where it would be wrong.
fn with_payload(input: &Message, kind: u8, payload: Vec<u8>) -> Message {
    let (mut message, headers) = (input.clone(), &input.record.headers);
    let is_other_than_json = || wire::content_type(headers).is_some_and(|name| !name.contains("json"));
    let is_whole = || str::from_utf8(&payload).is_ok_and(|digits| digits.parse::<i64>().is_ok());
    let (payload_type, content_type) = match kind {
        TEXT => (PayloadType::ByContentType, (!wire::is_text(headers)).then_some("text/plain")),
        JSON => (PayloadType::ByContentType, is_other_than_json().then_some(wire::DEFAULT_CONTENT_TYPE)),
        NUMBER => (
            if is_whole() { PayloadType::Long } else { PayloadType::Double },
            (!wire::is_text(headers)).then_some("text/plain"),
        ),
        _ => (PayloadType::ByContentType, wire::is_text(headers).then_some("application/octet-stream")),
    };
    if let Some(content_type) = content_type {
        wire::set(&mut message.record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    }
    (message.payload_type, message.record.value) = (payload_type, Some(payload.into()));
    message
}

/// `changes` is a JSON object, in which null removes a header.
fn change_headers(message: &mut Message, changes: &str) -> std::result::Result<(), leat_expr::EvalError> {
    for (name, value) in leat_expr::Value::from_json(changes)?.entries()?.unwrap_or_default() {
        match value.to_header()? {
            Some(value) => wire::set(&mut message.record.headers, &[(&name, value)]),
            None => wire::remove(&mut message.record.headers, |other| other == name),
        }
    }
    Ok(())
}

fn refuse(ctx: &Ctx<'_>, reason: &str) -> Error {
    let error = Exception::from_message(ctx.clone(), reason);
    error.and_then(|error| error.set("name", OWN_ERROR).map(|()| error)).map_or_else(|error| error, Exception::throw)
}
