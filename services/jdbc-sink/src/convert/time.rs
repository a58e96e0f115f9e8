//! Dates and times. Nothing here depends on the time zone or date style of the machine or the session.

use jiff::civil::{DateTime, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::Offset;
use leat_core::Decimal;

use super::Misfit;
use crate::table::Zone;

const INVALID: &str = "22007";
const OVERFLOW: &str = "22008";

/// A time with an offset is stored in UTC. A column of instants takes no other.
pub fn timestamp(text: &str, zone: Zone, precision: u32) -> Result<String, Misfit> {
    let (mut moment, offset) = parse(text)?;
    check_fraction(text, moment.subsec_nanosecond(), precision)?;
    match offset {
        Some(Offset::UTC) => {}
        Some(offset) => {
            let in_utc = moment.checked_sub(offset.duration_since(Offset::UTC));
            moment = in_utc.map_err(|_| Misfit::new(OVERFLOW, text, "is out of range"))?;
        }
        None if zone != Zone::None => {
            return Err(Misfit::new(INVALID, text, "is ambiguous without a time zone; add Z or an offset like +02:00"));
        }
        None => {}
    }
    let mut printed = String::with_capacity("2025-06-01 12:00:00.123456+00".len());
    // Printing to a string cannot fail.
    let _ = DateTimePrinter::new().separator(b' ').print_datetime(&moment, &mut printed);
    Ok(if zone == Zone::Written { printed + "+00" } else { printed })
}

pub fn date(text: &str) -> Result<String, Misfit> {
    let (moment, _) = parse(text)?;
    if moment.time() != Time::midnight() {
        return Err(Misfit::new(OVERFLOW, text, "would lose its time of day"));
    }
    Ok(moment.date().to_string())
}

pub fn time(text: &str, precision: u32) -> Result<&str, Misfit> {
    let text = text.trim();
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = clock.strip_prefix('-').unwrap_or(clock).split(':');
    let least_parts = if fraction.is_empty() { 2 } else { 3 };
    if !(least_parts..=3).contains(&parts.clone().count()) || !parts.chain([fraction]).all(is_digits) {
        return Err(Misfit::new(INVALID, text, "is not a time such as 13:45:00"));
    }
    if fraction.trim_end_matches('0').len() > precision as usize {
        return Err(too_fine(text, precision));
    }
    Ok(text)
}

pub fn refuse_bare_number(text: &str) -> Result<(), Misfit> {
    let complaint = "is a bare number, which is ambiguous as a time; send ISO 8601 text, or give its unit in \
                     --columns with #epochMillis(…) or #epochSeconds(…)";
    Decimal::parse(text).map_or(Ok(()), |_| Err(Misfit::new(INVALID, text, complaint)))
}

fn parse(text: &str) -> Result<(DateTime, Option<Offset>), Misfit> {
    refuse_bare_number(text)?;
    let of_mail = || rfc2822::parse(text).ok().map(|zoned| (zoned.datetime(), Some(zoned.offset())));
    let parsed = iso(text).or_else(|| iso(&respelled(text))).or_else(of_mail);
    let complaint = "is not a date that can be read only one way; write it as 2025-06-01 or 2025-06-01T12:00:00Z";
    let (moment, offset) = parsed.ok_or_else(|| Misfit::new(INVALID, text, complaint))?;
    // The parser turns a leap second into the second before it.
    if moment.second() == 59 && text.contains(":60") {
        return Err(Misfit::new(OVERFLOW, text, "is a leap second, which a database cannot hold"));
    }
    Ok((moment, offset))
}

fn iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset();
    let would_lose_zone = offset.is_none() && pieces.time_zone_annotation().is_some();
    (!would_lose_zone).then(|| (pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset))
}

/// Makes ISO 8601 of `2025/06/01 12:00:00 +0200`, `2025-06-01 10:00:00 UTC` and Go's `… +0000 UTC`.
fn respelled(text: &str) -> String {
    let text = text.trim().replacen('/', "-", 2).replace(" +", "+").replace(" -", "-");
    match [" UTC", " GMT", " Z"].into_iter().find_map(|zone| text.strip_suffix(zone)) {
        Some(rest) => format!("{}Z", rest.strip_suffix("+0000").unwrap_or(rest)),
        None => text,
    }
}

fn check_fraction(text: &str, nanoseconds: i32, precision: u32) -> Result<(), Misfit> {
    if nanoseconds % 10_i32.pow(9_u32.saturating_sub(precision)) == 0 { Ok(()) } else { Err(too_fine(text, precision)) }
}

fn too_fine(text: &str, precision: u32) -> Misfit {
    Misfit::new(OVERFLOW, text, format_args!("would be rounded to {precision} decimal places of a second"))
}
