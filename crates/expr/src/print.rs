//! Values as text: Java's `toString`, Spring's conversion to a string, and JSON.

use std::borrow::Cow;
use std::fmt::{Debug, LowerExp, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use crate::error::{Result, fail};
use crate::number::Number;
use crate::object::Object;
use crate::time::{Formatter, Zone, iso};
use crate::{Value, json, message};

impl Value<'_> {
    /// Java's `toString`, except that JSON prints as JSON and bytes as UTF-8, with `�` for what is not.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Digits(text) => Cow::Borrowed(text),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes),
            _ => {
                let mut text = String::new();
                self.write_text(&mut text);
                text.into()
            }
        }
    }

    /// As Jackson writes it. A number that was only copied keeps every digit.
    pub fn to_json(&self) -> Result<String> {
        let mut text = String::with_capacity(self.extent() + 16);
        self.write_json(&mut text).map(|()| text)
    }

    /// The bytes of a key or an id, or `None` for null. A list or map is JSON: Java's `toString` would give
    /// `{'a, b', 'c'}` and `{'a', 'b, c'}` the same key, and no other program could take that key apart.
    pub fn to_key(&self) -> Result<Option<Bytes>> {
        Ok(Some(match self {
            Self::Null => return Ok(None),
            Self::Bytes(bytes) => Bytes::copy_from_slice(bytes),
            Self::List(_) | Self::Map(_) | Self::Entry(_) | Self::Headers(_) => self.to_json()?.into(),
            _ => self.to_text().into_owned().into(),
        }))
    }

    /// As [`Self::to_text`], but bytes that are not UTF-8 are an error.
    pub(crate) fn to_exact_text(&self) -> Result<Cow<'_, str>> {
        if let Self::Bytes(bytes) = self { message::utf8(bytes).map(Cow::Borrowed) } else { Ok(self.to_text()) }
    }

    /// The text that Spring makes of a value where a string is needed. It differs from `toString` for lists.
    pub(crate) fn to_argument(&self) -> Result<Cow<'_, str>> {
        let Some(items) = self.items()? else { return self.to_exact_text() };
        let text = |item: &Value| match item {
            Value::Json(_) => Ok(item.to_text().into_owned()),
            _ => item.to_argument().map(Cow::into_owned),
        };
        Ok(items.iter().map(text).collect::<Result<Vec<_>>>()?.join(",").into())
    }

    fn write_text(&self, out: &mut String) {
        let write_entry = |(key, value): &(Value, Value), out: &mut String| {
            key.write_text(out);
            out.push('=');
            value.write_text(out);
            Ok(())
        };
        // Writing to a string cannot fail.
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(truth) => _ = write!(out, "{truth}"),
            Self::Int(number) => _ = write!(out, "{number}"),
            Self::Long(number) => _ = write!(out, "{number}"),
            Self::Float(number) => write_real(*number, out),
            Self::Double(number) => write_real(*number, out),
            Self::Text(_) | Self::Digits(_) | Self::Bytes(_) => out.push_str(&self.to_text()),
            Self::List(items) => {
                _ = write_all(["[", ", ", "]"], items, out, |item, out| {
                    item.write_text(out);
                    Ok(())
                });
            }
            Self::Map(pairs) => _ = write_all(["{", ", ", "}"], pairs, out, write_entry),
            Self::Entry(entry) => _ = write_entry(entry, out),
            Self::Json(json) => json.write_compact(out),
            Self::Headers(message) => Value::Map(message::all_headers(message).into()).write_text(out),
            Self::Message(message) => {
                let payload = message::payload(message).unwrap_or_else(|_| message::payload_bytes(message));
                let headers = Value::Headers(message);
                _ = write!(out, "GenericMessage [payload={}, headers={}]", payload.to_text(), headers.to_text());
            }
            Self::Object(object) => _ = write!(out, "{object}"),
        }
    }

    pub(crate) fn write_json(&self, out: &mut String) -> Result<()> {
        let write_member = |(key, value): &(Value, Value), out: &mut String| {
            if key.is_null() {
                return fail!("a map with a null key cannot be written as JSON");
            }
            json::quote(&key.to_text(), out);
            out.push(':');
            value.write_json(out)
        };
        const OBJECT: [&str; 3] = ["{", ",", "}"];
        match self {
            Self::Float(_) | Self::Double(_) if Number::of(self).is_some_and(|real| !real.to_f64().is_finite()) => {
                json::quote(&self.to_text(), out);
            }
            Self::Object(_) if self.as_decimal().is_some() => self.write_text(out),
            Self::Object(object) if let Object::Date(date) = &**object => {
                json::quote(&Formatter::standard(iso::DATE_AS_JSON).with_zone(Zone::UTC).format(date)?, out);
            }
            Self::Text(_) | Self::Object(_) => json::quote(&self.to_text(), out),
            Self::Bytes(bytes) => json::quote(&BASE64_STANDARD.encode(bytes), out),
            Self::List(items) => write_all(["[", ",", "]"], items, out, Value::write_json)?,
            Self::Map(pairs) => write_all(OBJECT, pairs, out, write_member)?,
            Self::Entry(entry) => write_all(OBJECT, std::slice::from_ref(&**entry), out, write_member)?,
            Self::Headers(message) => write_all(OBJECT, &message::all_headers(message), out, write_member)?,
            Self::Message(message) => {
                let parts =
                    [("payload".into(), message::payload(message)?), ("headers".into(), Value::Headers(message))];
                write_all(OBJECT, &parts, out, write_member)?;
            }
            _ => self.write_text(out),
        }
        Ok(())
    }
}

fn write_all<T>(
    [open, between, close]: [&str; 3],
    items: &[T],
    out: &mut String,
    write: impl Fn(&T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push_str(open);
    for (index, item) in items.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { between });
        write(item, out)?;
    }
    out.push_str(close);
    Ok(())
}

/// Java's `Double.toString`: plain from 0.001 up to ten million, otherwise as `1.0E7`.
fn write_real<T: Copy + Into<f64> + Debug + LowerExp>(number: T, out: &mut String) {
    let real: f64 = number.into();
    if real.is_infinite() {
        out.push_str(if real > 0.0 { "Infinity" } else { "-Infinity" });
    } else if real.is_nan() || real == 0.0 || (1e-3..1e7).contains(&real.abs()) {
        _ = write!(out, "{number:?}");
    } else {
        let scientific = format!("{number:e}");
        out.push_str(&scientific.replace('e', if scientific.contains('.') { "E" } else { ".0E" }));
    }
}
