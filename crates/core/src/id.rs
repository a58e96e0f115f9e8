//! Record ids, which let a sink or a remote service recognise a record that it has seen before.
//!
//! Where one record becomes several, each gets the parent's id, `#` and its number. Ids from outside have
//! their `#` escaped, so that they can never equal an extended one.

use std::fmt::Write;

use crate::Record;

pub const HEADER: &str = "leat_id";

pub fn of(record: &Record) -> Option<&str> {
    str::from_utf8(record.headers.get(HEADER)?).ok()
}

/// Gives a record an id that a client or an expression chose. The result is visible ASCII, fit for an HTTP header.
pub fn set_chosen(record: &mut Record, chosen: &[u8]) {
    let mut id = String::with_capacity(chosen.len());
    for &byte in chosen {
        if byte.is_ascii_graphic() && !matches!(byte, b'#' | b'%') {
            id.push(byte.into());
        } else {
            let _ = write!(id, "%{byte:02X}");
        }
    }
    record.headers.set(HEADER, id.as_bytes());
}

/// Marks a record as the `number`th, from 1, of those that its parent became.
pub fn extend(record: &mut Record, number: usize) {
    if let Some(extended) = of(record).map(|id| format!("{id}#{number}")) {
        record.headers.set(HEADER, extended.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_id_never_equals_an_extended_one() {
        let (mut part, mut lookalike) = (Record::default(), Record::default());
        set_chosen(&mut part, b"order 7");
        extend(&mut part, 1);
        set_chosen(&mut lookalike, b"order 7#1");
        assert_eq!(of(&part), Some("order%207#1"));
        assert_eq!(of(&lookalike), Some("order%207%231"));
    }
}
