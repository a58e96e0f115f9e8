//! Points in time on the command line.

use jiff::Timestamp;

/// A smaller number could as well be seconds.
const LEAST_MILLISECONDS: i64 = 100_000_000_000;

/// Milliseconds since the epoch, from an instant, a time ago, or that number itself.
pub fn parse(text: &str) -> Result<i64, String> {
    let text = text.trim();
    if let Ok(number) = text.parse::<i64>() {
        let ambiguous = || "a bare number is milliseconds since 1970, and this looks like seconds or a date".to_owned();
        Some(number).filter(|&number| number == 0 || number >= LEAST_MILLISECONDS).ok_or_else(ambiguous)
    } else if let Ok(instant) = text.parse::<Timestamp>() {
        Ok(instant.as_millisecond())
    } else if let Ok(civil) = text.parse::<jiff::civil::DateTime>() {
        Err(format!("it has no time zone; write {civil}Z for UTC, or an offset as in {civil}+02:00"))
    } else if let Ok(ago) = humantime::parse_duration(text.trim_end_matches("ago")) {
        Ok(leat_core::now_ms().saturating_sub(i64::try_from(ago.as_millis()).unwrap_or(i64::MAX)))
    } else {
        Err("give an instant such as 2025-06-01T12:00:00Z, or how long ago, such as 90m".to_owned())
    }
}
