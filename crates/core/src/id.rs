//! Record ids, which let a sink or a remote service recognise a record that it has seen before.
//!
//! Where one record becomes several, each gets the parent's id, `#` and its number. Ids from outside have
//! their `#` escaped, so that they can never equal an extended one.

use std::fmt::Write;

use uuid::Uuid;

use crate::Record;

pub const HEADER: &str = "leat_id";
const UUID_VERSION_AT: usize = 14;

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

pub fn set_random(record: &mut Record) {
    set_uuid(record, Uuid::new_v4());
}

/// For the `number`th line of a batch that has no id. It is a UUID too, since a column for ids may have that type, but
/// of version 8, whose layout is free: the last eight digits are the number.
pub fn set_random_part(record: &mut Record, number: u32) {
    let bits = Uuid::new_v4().as_u128() >> 32 << 32 | u128::from(number);
    set_uuid(record, uuid::Builder::from_custom_bytes(bits.to_be_bytes()).into_uuid());
}

/// Marks a record as the `number`th, from 1, of those that its parent became.
pub fn extend(record: &mut Record, number: usize) {
    if let Some(extended) = of(record).map(|id| format!("{id}#{number}")) {
        record.headers.set(HEADER, extended.as_bytes());
    }
}

/// Which of the parts of its first ancestor a record is, such as its line in a batch.
pub fn part(record: &Record) -> Option<u32> {
    let mut pieces = record.headers.get(HEADER)?.split(|byte| *byte == b'#');
    let numbered = pieces.next().filter(|first| first.get(UUID_VERSION_AT) == Some(&b'8'));
    match numbered.map(Uuid::try_parse_ascii) {
        Some(Ok(uuid)) => Some(uuid.as_u128() as u32),
        _ => str::from_utf8(pieces.next()?).ok()?.parse().ok(),
    }
}

fn set_uuid(record: &mut Record, uuid: Uuid) {
    record.headers.set(HEADER, uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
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
        extend(&mut part, 2);
        assert_eq!([&part, &lookalike].map(super::part), [Some(1), None]);
    }

    #[test]
    fn the_lines_of_a_batch_with_no_id_get_uuids_that_keep_their_numbers() {
        let [mut whole, mut line, mut other_line] = [(); 3].map(|()| Record::default());
        set_random(&mut whole);
        set_random_part(&mut line, 70_000);
        set_random_part(&mut other_line, 70_000);
        assert!(Uuid::try_parse(of(&line).unwrap()).is_ok() && of(&line) != of(&other_line));
        extend(&mut other_line, 2);
        assert_eq!([&whole, &line, &other_line].map(part), [None, Some(70_000), Some(70_000)]);
    }
}
