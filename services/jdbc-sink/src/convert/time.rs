//! Dates and times. Nothing here depends on the time zone or date style of the machine or the session.

use jiff::civil::{DateTime, DateTimeRound, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::Offset;
use jiff::{SignedDuration, Unit};
use leat_core::Decimal;
use leat_core::Fraction;

use super::Misfit;
use crate::table::Zone;

const INVALID: &str = "22007";
const OVERFLOW: &str = "22008";

/// A time with an offset is stored in UTC. A column of instants takes no other.
pub fn timestamp(text: &str, zone: Zone, precision: u32, fraction: Fraction) -> Result<String, Misfit> {
    let (mut moment, offset) = parse(text)?;
    if let Some(step) = rounding_step(text, moment.subsec_nanosecond(), precision, fraction)? {
        let rounded = moment.round(DateTimeRound::new().smallest(step.0).increment(step.1));
        moment = rounded.map_err(|_| Misfit::new(OVERFLOW, text, "is out of range"))?;
    }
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

/// MySQL's `time` is a duration, which may be negative or longer than a day.
pub fn time(text: &str, precision: u32, fraction: Fraction) -> Result<String, Misfit> {
    let text = text.trim();
    let (clock, digits) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = clock.strip_prefix('-').unwrap_or(clock).split(':');
    let least_parts = if digits.is_empty() { 2 } else { 3 };
    let invalid = || Misfit::new(INVALID, text, "is not a time such as 13:45:00");
    if !(least_parts..=3).contains(&parts.clone().count()) || !parts.chain([digits]).all(is_digits) {
        return Err(invalid());
    } else if digits.trim_end_matches('0').len() <= precision as usize {
        return Ok(text.to_owned());
    }
    // MariaDB would cut the digits off where the others round, so it is done here.
    let exact: SignedDuration = text.parse().map_err(|_| invalid())?;
    let (unit, increment) = rounding_step(text, exact.subsec_nanos(), precision, fraction)?.ok_or_else(invalid)?;
    let rounded = exact.round((unit, increment)).map_err(|_| invalid())?.abs();
    let (sign, seconds) = (if exact.is_negative() { "-" } else { "" }, rounded.as_secs());
    let digits = format!(".{:09}", rounded.subsec_nanos());
    let digits = digits.trim_end_matches('0').trim_end_matches('.');
    Ok(format!("{sign}{:02}:{:02}:{:02}{digits}", seconds / 3600, seconds / 60 % 60, seconds % 60))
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
    let parsed = parsed.or_else(|| iso(&respelled(&with_iso_date(text)?)));
    let complaint =
        "is not a date, or can be read in more ways than one; write it as 2025-06-01 or 2025-06-01T12:00:00Z";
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

/// Puts ISO 8601's date in place of `3 Jun 2025`, `Tue, June 3rd, 2025`, `03-JUN-2025` or `2025.6.3` at the start.
fn with_iso_date(text: &str) -> Option<String> {
    const MONTHS: &str = "january february march april may june july august september october november december";
    const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
    let is_separator = |c: char| c.is_whitespace() || ",-./".contains(c);
    let number_among = |names: &str, word: &str| {
        let word = word.to_ascii_lowercase();
        names.split(' ').position(|name| word.len() >= 3 && name.starts_with(&word)).map(|index| index as i8 + 1)
    };
    let (mut words, mut weekday, mut rest) = (Vec::new(), None, text);
    while words.len() < 3 {
        rest = rest.trim_start_matches(is_separator);
        let word;
        (word, rest) = rest.split_at(rest.find(is_separator).unwrap_or(rest.len()));
        match number_among(WEEKDAYS, word).filter(|_| words.is_empty() && weekday.is_none()) {
            Some(number) => weekday = Some(number),
            None => words.push(word),
        }
    }
    // With a number for the month, only a year at the start settles the order.
    let (year, month, day) =
        match (<[&str; 3]>::try_from(&words[..]).ok()?, words.iter().position(|w| number_among(MONTHS, w).is_some())) {
            ([year, month, day], None | Some(1)) if year.len() == 4 && year.parse::<i16>().is_ok() => {
                (year, month, day)
            }
            ([day, month, year], Some(1)) | ([month, day, year], Some(0)) => (year, month, day),
            _ => return None,
        };
    let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day);
    let month = number_among(MONTHS, month).or(month.parse().ok())?;
    let date = jiff::civil::Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month, day.parse().ok()?).ok()?;
    let is_consistent = weekday.is_none_or(|number| number == date.weekday().to_monday_one_offset());
    let time = rest.strip_prefix(',').unwrap_or(rest);
    // What follows at once would be read as an offset.
    (is_consistent && time.chars().next().is_none_or(char::is_whitespace)).then(|| format!("{date}{time}"))
}

/// The unit and the increment to round to, if the column cannot hold these nanoseconds.
fn rounding_step(
    text: &str,
    nanoseconds: i32,
    precision: u32,
    fraction: Fraction,
) -> Result<Option<(Unit, i64)>, Misfit> {
    let lost_digits = 9_u32.saturating_sub(precision);
    if nanoseconds % 10_i32.pow(lost_digits) == 0 {
        return Ok(None);
    } else if fraction == Fraction::Refuse {
        let complaint =
            format!("would be rounded to {precision} decimal places of a second; --round-times allows that");
        return Err(Misfit::new(OVERFLOW, text, complaint));
    }
    let unit = [Unit::Nanosecond, Unit::Microsecond, Unit::Millisecond, Unit::Second][lost_digits as usize / 3];
    Ok(Some((unit, 10_i64.pow(lost_digits % 3))))
}
