//! Bytes, and the ways between them and text: charsets, Base64, UUIDs, digests and URLs.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode, utf8_percent_encode};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Call, Class, Receiver, def};
use crate::error::{Result, excerpt, fail};
use crate::object::Object;
use crate::{Value, access};

const ENCODER: &str = "Base64.Encoder";
const DECODER: &str = "Base64.Decoder";

pub const CLASSES: &[Class] = &[
    Class {
        name: "java.nio.charset.StandardCharsets",
        statics: &[
            def("UTF_8", |_| Ok(Object::Constant("Charset", "UTF-8").into())),
            def("ISO_8859_1", |_| Ok(Object::Constant("Charset", "ISO-8859-1").into())),
            def("US_ASCII", |_| Ok(Object::Constant("Charset", "US-ASCII").into())),
        ],
    },
    Class {
        name: "java.util.Base64",
        statics: &[
            def("getEncoder()", |_| Ok(Object::Constant(ENCODER, "basic").into())),
            def("getDecoder()", |_| Ok(Object::Constant(DECODER, "basic").into())),
            def("getUrlEncoder()", |_| Ok(Object::Constant(ENCODER, "url").into())),
            def("getUrlDecoder()", |_| Ok(Object::Constant(DECODER, "url").into())),
        ],
    },
    Class { name: "java.net.URLEncoder", statics: &[def("encode(text, charset?)", form_encode)] },
    Class {
        name: "java.util.UUID",
        statics: &[
            def("randomUUID()", |_| Ok(Object::Uuid(Uuid::new_v4()).into())),
            def("fromString(text)", |call| match call.text(0)?.parse::<uuid::fmt::Hyphenated>() {
                Ok(uuid) => Ok(Object::Uuid(uuid.into_uuid()).into()),
                Err(_) => fail!("{} is not a UUID", excerpt(&call.text(0)?)),
            }),
        ],
    },
];

pub const BYTES: Receiver = Receiver {
    name: "byte[]",
    accepts: |value| matches!(value, Value::Bytes(_)),
    methods: &[def("length()", |call| Ok(call.target.extent().into()))],
};

pub const BASE64_ENCODER: Receiver = Receiver {
    name: ENCODER,
    accepts: |value| value.type_name() == ENCODER,
    methods: &[
        def("encodeToString(bytes)", |call| Ok(codec(call).encode(bytes(call)?).into())),
        def("encode(bytes)", |call| Ok(codec(call).encode(bytes(call)?).into_bytes().into())),
        def("withoutPadding()", |call| {
            let name = if call.target.to_text().starts_with("url") { "url, unpadded" } else { "basic, unpadded" };
            Ok(Object::Constant(ENCODER, name).into())
        }),
    ],
};

pub const BASE64_DECODER: Receiver = Receiver {
    name: DECODER,
    accepts: |value| value.type_name() == DECODER,
    methods: &[def("decode(text)", |call| match codec(call).decode(bytes(call)?.trim_ascii()) {
        Ok(decoded) => Ok(decoded.into()),
        Err(error) => fail!("{} is not Base64: {error}", excerpt(&call.arguments[0].to_text())),
    })],
};

fn codec(call: &Call) -> GeneralPurpose {
    let name = call.target.to_text();
    let config = GeneralPurposeConfig::new()
        .with_encode_padding(!name.ends_with("unpadded"))
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(if name.starts_with("url") { &URL_SAFE } else { &STANDARD }, config)
}

fn bytes<'c>(call: &'c Call) -> Result<&'c [u8]> {
    match &call.arguments[0] {
        Value::Bytes(bytes) => Ok(bytes),
        Value::Text(text) => Ok(text.as_bytes()),
        other => fail!("expected bytes or a String, found {}", other.describe()),
    }
}

/// The greatest character of a charset that has a byte for each, or `None` for UTF-8.
fn last_character(call: &Call, index: usize) -> Result<Option<u8>> {
    if call.has(index) { last_character_of(&call.text(index)?) } else { Ok(None) }
}

pub fn last_character_of(name: &str) -> Result<Option<u8>> {
    match &*name.to_ascii_uppercase().replace(['-', '_'], "") {
        "UTF8" => Ok(None),
        "ISO88591" | "LATIN1" => Ok(Some(u8::MAX)),
        "USASCII" | "ASCII" => Ok(Some(0x7f)),
        _ => fail!("the charset {} is not supported; there are UTF-8, ISO-8859-1 and US-ASCII", excerpt(name)),
    }
}

/// `#urlEncode`. It leaves only what RFC 3986 calls unreserved, so the result is safe in any part of a URL.
pub fn url_encode<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    Ok(utf8_percent_encode(&call.text(0)?, RESERVED).to_string().into())
}

/// `URLEncoder.encode`, which is for the fields of a form: a space becomes `+`.
fn form_encode<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'*').remove(b' ');
    let text = call.text(0)?;
    let bytes = last_character(call, 1)?.map_or(Cow::Borrowed(text.as_bytes()), |last| narrowed(&text, last).into());
    Ok(percent_encode(&bytes, ESCAPED).to_string().replace(' ', "+").into())
}

/// `#sha256`, of the bytes that the value would be as a key.
pub fn sha256<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    Ok(call.arguments[0].to_key()?.map_or(Value::Null, |bytes| hex::encode(Sha256::digest(bytes)).into()))
}

pub fn hmac_sha256<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    // With no key anyone could work the result out, and it would look no different.
    let key = call.arguments[0].to_key()?.filter(|key| !key.is_empty());
    let Some(Ok(mac)) = key.map(|key| Hmac::<Sha256>::new_from_slice(&key)) else { return fail!("the key is empty") };
    let sign = |bytes| hex::encode(mac.chain_update(bytes).finalize().into_bytes()).into();
    Ok(call.arguments[1].to_key()?.map_or(Value::Null, sign))
}

/// In a charset that has a byte for each character, with `?` for those that it lacks.
fn narrowed(text: &str, last: u8) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).ok().filter(|byte| *byte <= last).unwrap_or(b'?')).collect()
}

/// `getBytes`.
pub fn encode<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    Ok(match (last_character(call, 0)?, call.string()) {
        (None, Cow::Borrowed(text)) => Value::Bytes(text.as_bytes().into()),
        (None, Cow::Owned(text)) => text.clone().into_bytes().into(),
        (Some(last), text) => narrowed(text, last).into(),
    })
}

/// `new String(…)`. A payload that is already text is decoded afresh if another charset is named.
pub fn decode<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    match (call.arguments.first(), last_character(call, 1)?) {
        (None, _) => Ok("".into()),
        (Some(value @ (Value::Text(_) | Value::Bytes(_))), None) => access::document(value).map(Value::Text),
        (Some(_), None) => Ok(call.text(0)?.into_owned().into()),
        (Some(_), Some(last)) => match bytes(call)?.iter().position(|byte| *byte > last) {
            Some(at) => fail!("the text is not valid ASCII, from byte {at} on"),
            None => Ok(bytes(call)?.iter().copied().map(char::from).collect::<String>().into()),
        },
    }
}
