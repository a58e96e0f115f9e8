//! The values of `java.time`, as one type.

mod format;
mod parse;
mod pattern;

use std::fmt;
use std::sync::Arc;

use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};
pub use pattern::{DAYS, Formatter, MONTHS, iso};

use crate::EvalError;
use crate::error::{Result, excerpt, fail};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);
pub const SECOND: i128 = 1_000_000_000;
pub const MILLI: i128 = SECOND / 1000;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Instant,
    LocalDate,
    LocalTime,
    LocalDateTime,
    OffsetDateTime,
    ZonedDateTime,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Instant => "Instant",
            Self::LocalDate => "LocalDate",
            Self::LocalTime => "LocalTime",
            Self::LocalDateTime => "LocalDateTime",
            Self::OffsetDateTime => "OffsetDateTime",
            Self::ZonedDateTime => "ZonedDateTime",
        }
    }

    pub fn has_date(self) -> bool {
        !matches!(self, Self::Instant | Self::LocalTime)
    }

    pub fn has_time(self) -> bool {
        !matches!(self, Self::Instant | Self::LocalDate)
    }

    pub fn has_zone(self) -> bool {
        matches!(self, Self::OffsetDateTime | Self::ZonedDateTime)
    }

    pub fn is_instant(self) -> bool {
        self == Self::Instant || self.has_zone()
    }
}

/// A date, a time or both. The parts that its kind lacks are those of the epoch in UTC.
///
/// It is held as civil time, because a `Timestamp` ends just before 9999-12-31, a common stand-in for "never".
#[derive(Clone, Debug)]
pub struct Moment {
    pub kind: Kind,
    pub civil: DateTime,
    pub offset: Offset,
    pub zone: Zone,
}

#[derive(Clone, Debug)]
pub struct Zone {
    rules: TimeZone,
    /// `None` for a plain offset.
    region: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanos(i128),
    Days(i64),
    Months(i64),
}

pub const UNITS: &[(&str, Unit)] = &[
    ("Nanos", Unit::Nanos(1)),
    ("Micros", Unit::Nanos(1000)),
    ("Millis", Unit::Nanos(MILLI)),
    ("Seconds", Unit::Nanos(SECOND)),
    ("Minutes", Unit::Nanos(MINUTE)),
    ("Hours", Unit::Nanos(HOUR)),
    ("Days", Unit::Days(1)),
    ("Weeks", Unit::Days(7)),
    ("Months", Unit::Months(1)),
    ("Years", Unit::Months(12)),
];

impl Moment {
    /// The moment this many nanoseconds after the epoch, as seen in `zone`.
    pub fn at(kind: Kind, nanos: i128, zone: Zone) -> Result<Self> {
        let nearest = nanos.clamp(Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
        let offset = zone.rules.to_offset(Timestamp::from_nanosecond(nearest).map_err(out_of_range)?);
        let civil = shift(EPOCH, nanos.saturating_add(i128::from(offset.seconds()) * SECOND))?;
        Ok(Self { kind: Kind::ZonedDateTime, civil, offset, zone }.narrow(kind))
    }

    pub fn instant(nanos: i128) -> Result<Self> {
        Self::at(Kind::Instant, nanos, Zone::UTC)
    }

    /// Java's rules: a time that the clocks skip moves forward, and one that they repeat is the earlier, unless
    /// `preferred` is the later one's offset.
    pub fn on_clock(kind: Kind, civil: DateTime, zone: Zone, preferred: Option<Offset>) -> Result<Self> {
        let (civil, offset) = match zone.rules.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => (civil, offset),
            AmbiguousOffset::Gap { before, after } => (shift(civil, after.duration_since(before).as_nanos())?, after),
            AmbiguousOffset::Fold { before, after } => (civil, if preferred == Some(after) { after } else { before }),
        };
        Ok(Self { kind: Kind::ZonedDateTime, civil, offset, zone }.narrow(kind))
    }

    /// Drops the parts that `kind` lacks.
    pub fn narrow(self, kind: Kind) -> Self {
        let local = |civil| Self { kind, civil, offset: Offset::UTC, zone: Zone::UTC };
        match kind {
            Kind::Instant => local(self.civil.saturating_sub(SignedDuration::from_secs(self.offset.seconds().into()))),
            Kind::LocalDate => local(self.civil.start_of_day()),
            Kind::LocalTime => local(EPOCH.date().to_datetime(self.civil.time())),
            Kind::LocalDateTime => local(self.civil),
            Kind::OffsetDateTime => Self { kind, zone: Zone::fixed(self.offset), ..self },
            Kind::ZonedDateTime => Self { kind, ..self },
        }
    }

    /// Nanoseconds since the epoch. A local date or time counts as UTC.
    pub fn nanos(&self) -> i128 {
        self.civil.duration_since(EPOCH).as_nanos() - i128::from(self.offset.seconds()) * SECOND
    }

    pub fn plus(&self, amount: i128, unit: Unit) -> Result<Self> {
        self.check(unit)?;
        let times = |size| i64::try_from(amount.saturating_mul(i128::from(size))).map_err(out_of_range);
        let span = match unit {
            Unit::Nanos(size) => {
                return Self::at(
                    self.kind,
                    self.nanos().saturating_add(amount.saturating_mul(size)),
                    self.zone.clone(),
                );
            }
            Unit::Days(size) => Span::new().try_days(times(size)?),
            Unit::Months(size) => Span::new().try_months(times(size)?),
        };
        self.with_civil(span.and_then(|span| self.civil.checked_add(span)).map_err(out_of_range)?)
    }

    pub fn truncate(&self, unit: Unit) -> Result<Self> {
        let size = match unit {
            Unit::Nanos(size) => size,
            Unit::Days(1) => DAY,
            _ => return fail!("a time can be truncated to days at most"),
        };
        self.with_civil(shift(self.civil, -self.civil.duration_since(EPOCH).as_nanos().rem_euclid(size))?)
    }

    /// The whole units from this moment to `end`.
    pub fn until(&self, end: &Self, unit: Unit) -> Result<i128> {
        if self.kind != end.kind && !(self.kind.is_instant() && end.kind.is_instant()) {
            return fail!("cannot measure from {} to {}", self.kind.name(), end.kind.name());
        }
        // Only days and months need the end on this moment's clock, where it may lie past the year 9999.
        let on_this_clock = || Self::at(self.kind, end.nanos(), self.zone.clone()).map(|end| end.civil);
        Ok(match unit {
            Unit::Nanos(size) => (end.nanos() - self.nanos()) / size,
            Unit::Days(size) => on_this_clock()?.duration_since(self.civil).as_nanos() / DAY / i128::from(size),
            Unit::Months(size) => {
                let (from, to) = (self.civil, on_this_clock()?);
                let months = i128::from(to.year() - from.year()) * 12 + i128::from(to.month() - from.month());
                let within_month = (to.day(), to.time()).cmp(&(from.day(), from.time())) as i128;
                (months - if within_month == -months.signum() { months.signum() } else { 0 }) / i128::from(size)
            }
        })
    }

    fn with_civil(&self, civil: DateTime) -> Result<Self> {
        Self::on_clock(self.kind, civil, self.zone.clone(), Some(self.offset))
    }

    fn check(&self, unit: Unit) -> Result<()> {
        let fits = match unit {
            Unit::Nanos(_) => self.kind != Kind::LocalDate,
            Unit::Days(1) => self.kind != Kind::LocalTime,
            _ => self.kind.has_date(),
        };
        if fits { Ok(()) } else { fail!("{} does not count in that unit", self.kind.name()) }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format::to_string(self))
    }
}

impl Zone {
    pub const UTC: Self = Self { rules: TimeZone::UTC, region: None };

    /// `Europe/Oslo`, `UTC`, `Z`, `+02:00` or `GMT+2`.
    pub fn named(id: &str) -> Result<Self> {
        let (prefix, rest) = id.split_at(if id.starts_with("GMT") || id.starts_with("UTC") { 3 } else { 0 });
        let padded = match rest.as_bytes() {
            [b'+' | b'-', _] => format!("{}0{}", &rest[..1], &rest[1..]),
            _ => rest.to_owned(),
        };
        match (parse::offset(&padded), TimeZone::get(id)) {
            (Some((offset, "")), _) if prefix.is_empty() => Ok(Self::fixed(offset)),
            (Some((offset, "")), _) => {
                let suffix = if offset.is_zero() { String::new() } else { Self::fixed(offset).to_string() };
                Ok(Self { region: Some(format!("{prefix}{suffix}").into()), ..Self::fixed(offset) })
            }
            (_, Ok(rules)) => Ok(Self { region: Some(rules.iana_name().unwrap_or(id).into()), rules }),
            _ => fail!("{} is not a time zone such as Europe/Oslo, UTC or +02:00", excerpt(id)),
        }
    }

    pub fn fixed(offset: Offset) -> Self {
        Self { rules: TimeZone::fixed(offset), region: None }
    }

    pub fn system() -> Self {
        let rules = TimeZone::try_system().unwrap_or(TimeZone::UTC);
        Self { region: rules.iana_name().map(Arc::from), rules }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.region {
            Some(region) => f.write_str(region),
            None => f.write_str(&format::offset(self.rules.to_offset(Timestamp::UNIX_EPOCH), 'X', 5)),
        }
    }
}

fn shift(civil: DateTime, nanos: i128) -> Result<DateTime> {
    let seconds = i64::try_from(nanos / SECOND).map_err(out_of_range)?;
    civil.checked_add(SignedDuration::new(seconds, (nanos % SECOND) as i32)).map_err(out_of_range)
}

fn out_of_range(_: impl std::error::Error) -> EvalError {
    EvalError::new("the time lies outside the years -9999 to 9999")
}
