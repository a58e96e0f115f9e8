use std::fmt;

use bytes::{BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

/// A record's headers, in order. As in Kafka, names may repeat and need not be UTF-8, and values may be null.
///
/// They are packed into one buffer, since most records pass through an app with their headers unread.
/// Each name and value is a big-endian `i32` length, -1 for null, and that many bytes. Stored dead letters
/// hold this layout, so it cannot change without a new version of [`crate::app::StoredLetter`].
#[derive(Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Headers(Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    pub fn new(name: &'a str, value: &'a [u8]) -> Self {
        Self { name: name.as_bytes(), value: Some(value) }
    }
}

impl Headers {
    /// Packs headers into `arena`, which must be empty and is left so. Many records can share its allocation.
    pub fn pack<'a>(headers: impl IntoIterator<Item = Header<'a>>, arena: &mut BytesMut) -> Self {
        for header in headers {
            put_field(arena, Some(header.name));
            put_field(arena, header.value);
        }
        Self(arena.split().freeze())
    }

    pub fn iter(&self) -> impl Iterator<Item = Header<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || Some(Header { name: take_field(&mut rest)??, value: take_field(&mut rest)? }))
    }

    /// The value of the last header with exactly this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().filter(|header| header.name == name.as_bytes()).last()?.value
    }

    /// Sets raw bytes. For a header that Spring apps should read as text or a number, use [`crate::wire::set`].
    pub fn set(&mut self, name: &str, value: &[u8]) {
        let others = self.iter().filter(|header| header.name != name.as_bytes());
        let mut arena = BytesMut::with_capacity(self.0.len() + name.len() + value.len() + 2 * size_of::<i32>());
        *self = Self::pack(others.chain([Header::new(name, value)]), &mut arena);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Header<'_>) -> bool) {
        *self = self.iter().filter(keep).collect();
    }

    /// It copies nothing unless there is a header with one of these names.
    pub fn remove(&mut self, names: &[&str]) {
        let is_named = |header: &Header<'_>| names.iter().any(|name| name.as_bytes() == header.name);
        if self.iter().any(|header| is_named(&header)) {
            self.retain(|header| !is_named(header));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn packed(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn from_packed(packed: &[u8]) -> Self {
        Self(Bytes::copy_from_slice(packed))
    }
}

impl<'a> FromIterator<Header<'a>> for Headers {
    fn from_iter<I: IntoIterator<Item = Header<'a>>>(headers: I) -> Self {
        Self::pack(headers, &mut BytesMut::with_capacity(256))
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = String::from_utf8_lossy;
        f.debug_map().entries(self.iter().map(|header| (text(header.name), header.value.map(text)))).finish()
    }
}

pub(crate) fn put_field(buffer: &mut impl BufMut, field: Option<&[u8]>) {
    buffer.put_i32(field.map_or(-1, |bytes| bytes.len() as i32));
    buffer.put_slice(field.unwrap_or_default());
}

/// The next field, or `None` if the input ends before it does.
pub(crate) fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, rest) = input.split_first_chunk()?;
    *input = rest;
    match usize::try_from(i32::from_be_bytes(*length)) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_empty_repeated_and_non_utf8_headers_survive_packing() {
        let given = [
            Header { name: b"\xff", value: None },
            Header::new("a", b""),
            Header::new("a", b"second"),
            Header::new("", b"x"),
        ];
        let headers: Headers = given.into_iter().collect();
        assert_eq!(headers.iter().collect::<Vec<_>>(), given);
        assert_eq!(headers.get("a"), Some(&b"second"[..]));
    }

    #[test]
    fn setting_replaces_every_header_of_that_name() {
        let mut headers: Headers =
            [Header::new("a", b"1"), Header::new("b", b"2"), Header::new("a", b"3")].into_iter().collect();
        headers.set("a", b"4");
        assert_eq!(headers.iter().collect::<Vec<_>>(), [Header::new("b", b"2"), Header::new("a", b"4")]);
    }
}
