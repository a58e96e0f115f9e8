//! The static methods and constants of `java.time`.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::{between, formatter, moment, nanos, zone};
use crate::error::{Result, fail};
use crate::library::{Call, Class, def};
use crate::number::Number;
use crate::object::Object;
use crate::time::Kind::{Instant, LocalDate, LocalDateTime, LocalTime, OffsetDateTime, ZonedDateTime};
use crate::time::{DAY, Formatter, HOUR, Kind, MILLI, MINUTE, Moment, SECOND, Unit, Zone, iso};
use crate::{EvalError, Value};

pub const CLASSES: &[Class] = &[
    Class { name: "java.lang.System", statics: &[def("currentTimeMillis()", |_| Ok(leat_core::now_ms().into()))] },
    Class {
        name: "java.time.Instant",
        statics: &[
            def("EPOCH", |_| Moment::instant(0).map(Value::from)),
            def("now()", |call| now(call, Instant)),
            def("parse(text)", |call| parse(call, Instant)),
            def("ofEpochMilli(millis)", |call| Ok(Moment::instant(nanos(call, 0, MILLI)?)?.into())),
            def("ofEpochSecond(seconds, nanos?)", |call| {
                let extra = if call.has(1) { nanos(call, 1, 1)? } else { 0 };
                Ok(Moment::instant(nanos(call, 0, SECOND)? + extra)?.into())
            }),
        ],
    },
    Class {
        name: "java.time.LocalDate",
        statics: &[
            def("now(zone?)", |call| now(call, LocalDate)),
            def("parse(text, formatter?)", |call| parse(call, LocalDate)),
            def("of(year, month, day)", |call| of(call, LocalDate)),
            def("ofEpochDay(days)", |call| Ok(Moment::at(LocalDate, nanos(call, 0, DAY)?, Zone::UTC)?.into())),
            def("ofInstant(instant, zone)", |call| of_instant(call, LocalDate)),
        ],
    },
    Class {
        name: "java.time.LocalTime",
        statics: &[
            def("now(zone?)", |call| now(call, LocalTime)),
            def("parse(text, formatter?)", |call| parse(call, LocalTime)),
        ],
    },
    Class {
        name: "java.time.LocalDateTime",
        statics: &[
            def("now(zone?)", |call| now(call, LocalDateTime)),
            def("parse(text, formatter?)", |call| parse(call, LocalDateTime)),
            def("of(year, month, day, hour, minute, second?)", |call| of(call, LocalDateTime)),
            def("ofInstant(instant, zone)", |call| of_instant(call, LocalDateTime)),
        ],
    },
    Class {
        name: "java.time.OffsetDateTime",
        statics: &[
            def("now(zone?)", |call| now(call, OffsetDateTime)),
            def("parse(text, formatter?)", |call| parse(call, OffsetDateTime)),
            def("ofInstant(instant, zone)", |call| of_instant(call, OffsetDateTime)),
        ],
    },
    Class {
        name: "java.time.ZonedDateTime",
        statics: &[
            def("now(zone?)", |call| now(call, ZonedDateTime)),
            def("parse(text, formatter?)", |call| parse(call, ZonedDateTime)),
            def("ofInstant(instant, zone)", |call| of_instant(call, ZonedDateTime)),
        ],
    },
    Class {
        name: "java.time.ZoneId",
        statics: &[
            def("of(zone)", |call| Ok(Object::Zone(zone(call, 0)?).into())),
            def("systemDefault()", |_| Ok(Object::Zone(Zone::system()).into())),
        ],
    },
    Class {
        name: "java.time.ZoneOffset",
        statics: &[
            def("UTC", |_| Ok(Object::Zone(Zone::UTC).into())),
            def("of(zone)", |call| Ok(Object::Zone(zone(call, 0)?).into())),
            def("ofHours(hours)", |call| match call.whole(0)? {
                hours @ -18..=18 => Ok(Object::Zone(Zone::fixed(Offset::constant(hours))).into()),
                _ => fail!("an offset is from -18 to 18 hours"),
            }),
        ],
    },
    Class {
        name: "java.time.Duration",
        statics: &[
            def("ofMillis(millis)", |call| duration(nanos(call, 0, MILLI)?)),
            def("ofSeconds(seconds)", |call| duration(nanos(call, 0, SECOND)?)),
            def("ofMinutes(minutes)", |call| duration(nanos(call, 0, MINUTE)?)),
            def("ofHours(hours)", |call| duration(nanos(call, 0, HOUR)?)),
            def("ofDays(days)", |call| duration(nanos(call, 0, DAY)?)),
            def("between(start, end)", |call| duration(between(call, Unit::Nanos(1))?)),
        ],
    },
    Class {
        name: "java.time.temporal.ChronoUnit",
        statics: &[
            def("NANOS", |_| Ok(Object::Constant("ChronoUnit", "Nanos").into())),
            def("MICROS", |_| Ok(Object::Constant("ChronoUnit", "Micros").into())),
            def("MILLIS", |_| Ok(Object::Constant("ChronoUnit", "Millis").into())),
            def("SECONDS", |_| Ok(Object::Constant("ChronoUnit", "Seconds").into())),
            def("MINUTES", |_| Ok(Object::Constant("ChronoUnit", "Minutes").into())),
            def("HOURS", |_| Ok(Object::Constant("ChronoUnit", "Hours").into())),
            def("DAYS", |_| Ok(Object::Constant("ChronoUnit", "Days").into())),
            def("WEEKS", |_| Ok(Object::Constant("ChronoUnit", "Weeks").into())),
            def("MONTHS", |_| Ok(Object::Constant("ChronoUnit", "Months").into())),
            def("YEARS", |_| Ok(Object::Constant("ChronoUnit", "Years").into())),
        ],
    },
    Class {
        name: "java.time.format.DateTimeFormatter",
        statics: &[
            def("ofPattern(pattern, locale?)", |call| match call.arguments[0].as_object() {
                Some(Object::Formatter(_)) => call.check_locale(1).map(|()| call.arguments[0].clone()),
                _ => call.check_locale(1).and(Ok(Object::Formatter(Formatter::new(&call.text(0)?)?).into())),
            }),
            def("BASIC_ISO_DATE", |_| standard(iso::BASIC_DATE)),
            def("ISO_DATE", |_| standard(iso::DATE)),
            def("ISO_DATE_TIME", |_| standard(iso::DATE_TIME)),
            def("ISO_INSTANT", |_| standard(iso::INSTANT)),
            def("ISO_LOCAL_DATE", |_| standard(iso::LOCAL_DATE)),
            def("ISO_LOCAL_DATE_TIME", |_| standard(iso::LOCAL_DATE_TIME)),
            def("ISO_LOCAL_TIME", |_| standard(iso::LOCAL_TIME)),
            def("ISO_OFFSET_DATE_TIME", |_| standard(iso::OFFSET_DATE_TIME)),
            def("ISO_ZONED_DATE_TIME", |_| standard(iso::ZONED_DATE_TIME)),
        ],
    },
];

fn duration<'a>(nanos: i128) -> Result<Value<'a>> {
    let seconds = Number::Big(nanos / SECOND).truncate()?;
    Ok(Object::Duration(SignedDuration::new(seconds, (nanos % SECOND) as i32)).into())
}

fn standard<'a>(pattern: &'static str) -> Result<Value<'a>> {
    Ok(Object::Formatter(Formatter::standard(pattern)).into())
}

/// To the microsecond, as in Java and in databases.
pub fn now<'a>(call: &Call, kind: Kind) -> Result<Value<'a>> {
    let zone = if call.has(0) {
        zone(call, 0)?
    } else if kind == Instant {
        Zone::UTC
    } else {
        Zone::system()
    };
    Moment::at(kind, i128::from(Timestamp::now().as_microsecond()) * 1000, zone).map(Value::from)
}

fn parse<'a>(call: &Call, kind: Kind) -> Result<Value<'a>> {
    let formatter = if call.has(1) { formatter(&call.arguments[1])? } else { &Formatter::default_for(kind) };
    formatter.parse(kind, &call.text(0)?).map(Value::from)
}

fn of<'a>(call: &Call, kind: Kind) -> Result<Value<'a>> {
    let part = |index| if call.has(index) { call.whole(index) } else { Ok(0) };
    let civil = DateTime::new(call.whole(0)?, part(1)?, part(2)?, part(3)?, part(4)?, part(5)?, 0);
    Moment::on_clock(kind, civil.map_err(EvalError::new)?, Zone::UTC, None).map(Value::from)
}

fn of_instant<'a>(call: &Call, kind: Kind) -> Result<Value<'a>> {
    match moment(&call.arguments[0])? {
        instant if instant.kind.is_instant() => Moment::at(kind, instant.nanos(), zone(call, 1)?).map(Value::from),
        local => fail!("expected an Instant, found a {}", local.kind.name()),
    }
}
