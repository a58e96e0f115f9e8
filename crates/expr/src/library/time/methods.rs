//! The methods of dates, times and what goes with them.

use jiff::civil::DateTime;

use super::{between, formatter, moment, nanos, zone};
use crate::Value;
use crate::error::{Result, excerpt, fail};
use crate::library::{Call, Receiver, def};
use crate::number::Number;
use crate::object::Object;
use crate::time::Kind::{Instant, LocalDate, LocalDateTime, LocalTime, OffsetDateTime, ZonedDateTime};
use crate::time::{DAY, DAYS, HOUR, Kind, MILLI, MINUTE, MONTHS, Moment, SECOND, UNITS, Unit, Zone};

pub const ANY_TIME: Receiver = Receiver {
    name: "Any date or time",
    accepts: |value| is(value, |_| true),
    methods: &[
        def("format(formatter)", |call| formatter(&call.arguments[0])?.format(own(call)?).map(Value::from)),
        def("isBefore(other)", |call| Ok((until(call, Unit::Nanos(1))? > 0).into())),
        def("isAfter(other)", |call| Ok((until(call, Unit::Nanos(1))? < 0).into())),
        def("isEqual(other)", |call| Ok((until(call, Unit::Nanos(1))? == 0).into())),
        def("compareTo(other)", |call| Ok(Value::Int(-until(call, Unit::Nanos(1))?.signum() as i32))),
        def("until(end, unit)", |call| long(until(call, unit(&call.arguments[1])?)?)),
        def("truncatedTo(unit)", |call| Ok(own(call)?.truncate(unit(&call.arguments[0])?)?.into())),
        def("plus(amount, unit?)", |call| add_amount(call, 1)),
        def("minus(amount, unit?)", |call| add_amount(call, -1)),
        def("plusMillis(n)", |call| add(call, 1, Unit::Nanos(MILLI))),
        def("plusSeconds(n)", |call| add(call, 1, Unit::Nanos(SECOND))),
        def("plusMinutes(n)", |call| add(call, 1, Unit::Nanos(MINUTE))),
        def("plusHours(n)", |call| add(call, 1, Unit::Nanos(HOUR))),
        def("plusDays(n)", |call| add(call, 1, Unit::Days(1))),
        def("plusWeeks(n)", |call| add(call, 1, Unit::Days(7))),
        def("plusMonths(n)", |call| add(call, 1, Unit::Months(1))),
        def("plusYears(n)", |call| add(call, 1, Unit::Months(12))),
        def("minusMillis(n)", |call| add(call, -1, Unit::Nanos(MILLI))),
        def("minusSeconds(n)", |call| add(call, -1, Unit::Nanos(SECOND))),
        def("minusMinutes(n)", |call| add(call, -1, Unit::Nanos(MINUTE))),
        def("minusHours(n)", |call| add(call, -1, Unit::Nanos(HOUR))),
        def("minusDays(n)", |call| add(call, -1, Unit::Days(1))),
        def("minusWeeks(n)", |call| add(call, -1, Unit::Days(7))),
        def("minusMonths(n)", |call| add(call, -1, Unit::Months(1))),
        def("minusYears(n)", |call| add(call, -1, Unit::Months(12))),
    ],
};

pub const WITH_DATE: Receiver = Receiver {
    name: "With a date",
    accepts: |value| is(value, Kind::has_date),
    methods: &[
        def("getYear()", |call| field(call, |civil| civil.year().into())),
        def("getMonthValue()", |call| field(call, |civil| civil.month().into())),
        def("getDayOfMonth()", |call| field(call, |civil| civil.day().into())),
        def("getDayOfYear()", |call| field(call, |civil| civil.day_of_year().into())),
        def("getMonth()", |call| Ok(Object::Constant("Month", MONTHS[own(call)?.civil.month() as usize - 1]).into())),
        def("getDayOfWeek()", |call| {
            Ok(Object::Constant("DayOfWeek", DAYS[own(call)?.civil.weekday().to_monday_zero_offset() as usize]).into())
        }),
        def("toLocalDate()", |call| narrow(call, LocalDate)),
        def("toEpochDay()", |call| long(own(call)?.clone().narrow(LocalDate).nanos() / DAY)),
        def("atStartOfDay(zone?)", |call| {
            let midnight = own(call)?.clone().narrow(LocalDate);
            if call.has(0) {
                in_zone(call, &midnight, ZonedDateTime)
            } else {
                Ok(midnight.narrow(LocalDateTime).into())
            }
        }),
    ],
};

pub const WITH_TIME: Receiver = Receiver {
    name: "With a time of day",
    accepts: |value| is(value, Kind::has_time),
    methods: &[
        def("getHour()", |call| field(call, |civil| civil.hour().into())),
        def("getMinute()", |call| field(call, |civil| civil.minute().into())),
        def("getSecond()", |call| field(call, |civil| civil.second().into())),
        def("getNano()", |call| field(call, DateTime::subsec_nanosecond)),
        def("toLocalTime()", |call| narrow(call, LocalTime)),
    ],
};

pub const INSTANT: Receiver = Receiver {
    name: "Instant",
    accepts: |value| is(value, |kind| kind == Instant),
    methods: &[
        def("toEpochMilli()", |call| long(own(call)?.nanos().div_euclid(MILLI))),
        def("getEpochSecond()", |call| long(own(call)?.nanos().div_euclid(SECOND))),
        def("getNano()", |call| field(call, DateTime::subsec_nanosecond)),
        def("atZone(zone)", |call| in_zone(call, own(call)?, ZonedDateTime)),
        def("atOffset(zone)", |call| in_zone(call, own(call)?, OffsetDateTime)),
    ],
};

pub const LOCAL_DATE_TIME: Receiver = Receiver {
    name: "LocalDateTime",
    accepts: |value| is(value, |kind| kind == LocalDateTime),
    methods: &[
        def("atZone(zone)", |call| in_zone(call, own(call)?, ZonedDateTime)),
        def("atOffset(zone)", |call| in_zone(call, own(call)?, OffsetDateTime)),
        def("toInstant(zone)", |call| in_zone(call, own(call)?, Instant)),
        def("toEpochSecond(zone)", |call| {
            long(moment(&in_zone(call, own(call)?, Instant)?)?.nanos().div_euclid(SECOND))
        }),
    ],
};

pub const WITH_ZONE: Receiver = Receiver {
    name: "OffsetDateTime, ZonedDateTime",
    accepts: |value| is(value, Kind::has_zone),
    methods: &[
        def("toInstant()", |call| narrow(call, Instant)),
        def("toEpochSecond()", |call| long(own(call)?.nanos().div_euclid(SECOND))),
        def("toLocalDateTime()", |call| narrow(call, LocalDateTime)),
        def("toOffsetDateTime()", |call| narrow(call, OffsetDateTime)),
        def("getOffset()", |call| Ok(Object::Zone(Zone::fixed(own(call)?.offset)).into())),
        def("getZone()", |call| Ok(Object::Zone(own(call)?.zone.clone()).into())),
        def("withZoneSameInstant(zone)", |call| in_zone(call, own(call)?, ZonedDateTime)),
        def("atZoneSameInstant(zone)", |call| in_zone(call, own(call)?, ZonedDateTime)),
        def("withOffsetSameInstant(zone)", |call| in_zone(call, own(call)?, OffsetDateTime)),
    ],
};

pub const DURATION: Receiver = Receiver {
    name: "Duration",
    accepts: |value| matches!(value.as_object(), Some(Object::Duration(_))),
    methods: &[
        def("toMillis()", |call| long(length(&call.target)? / MILLI)),
        def("getSeconds()", |call| long(length(&call.target)?.div_euclid(SECOND))),
        def("toSeconds()", |call| long(length(&call.target)?.div_euclid(SECOND))),
        def("toMinutes()", |call| long(length(&call.target)?.div_euclid(SECOND) / 60)),
        def("toHours()", |call| long(length(&call.target)?.div_euclid(SECOND) / 3600)),
        def("toDays()", |call| long(length(&call.target)?.div_euclid(SECOND) / 86_400)),
    ],
};

pub const FORMATTER: Receiver = Receiver {
    name: "DateTimeFormatter",
    accepts: |value| value.type_name() == "DateTimeFormatter",
    methods: &[
        def("format(time)", |call| formatter(&call.target)?.format(moment(&call.arguments[0])?).map(Value::from)),
        def("withZone(zone)", |call| Ok(Object::Formatter(formatter(&call.target)?.with_zone(zone(call, 0)?)).into())),
    ],
};

pub const CHRONO_UNIT: Receiver = Receiver {
    name: "ChronoUnit",
    accepts: |value| value.type_name() == "ChronoUnit",
    methods: &[def("between(start, end)", |call| long(between(call, unit(&call.target)?)?))],
};

pub const CALENDAR_NAME: Receiver = Receiver {
    name: "DayOfWeek, Month",
    accepts: |value| matches!(value.type_name(), "DayOfWeek" | "Month"),
    methods: &[
        def("name()", |call| Ok(call.target.to_text().into_owned().into())),
        def("getValue()", |call| {
            let place =
                |names: &[&str]| names.iter().position(|name| name.eq_ignore_ascii_case(&call.target.to_text()));
            Ok(place(&DAYS).or(place(&MONTHS)).map_or(Value::Null, |index| (index + 1).into()))
        }),
    ],
};

fn is(value: &Value, test: fn(Kind) -> bool) -> bool {
    matches!(value.as_object(), Some(Object::Moment(moment)) if test(moment.kind))
}

fn own<'c>(call: &'c Call) -> Result<&'c Moment> {
    moment(&call.target)
}

fn unit(value: &Value) -> Result<Unit> {
    let name = value.to_text();
    let found = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
    found.map_or_else(|| fail!("{} is not a ChronoUnit", excerpt(&name)), |(_, unit)| Ok(*unit))
}

/// The nanoseconds of a `Duration`.
fn length(value: &Value) -> Result<i128> {
    match value.as_object() {
        Some(Object::Duration(duration)) => Ok(duration.as_nanos()),
        _ => fail!("expected a Duration, or a number and a ChronoUnit, found {}", value.describe()),
    }
}

fn long<'a>(whole: i128) -> Result<Value<'a>> {
    Ok(Number::Long(0).whole_like(Number::Long(0), whole).into())
}

/// An instant as it is seen in the zone of the first argument, or a local time as it is meant there.
fn in_zone<'a>(call: &Call, moment: &Moment, kind: Kind) -> Result<Value<'a>> {
    if moment.kind.is_instant() {
        Moment::at(kind, moment.nanos(), zone(call, 0)?).map(Value::from)
    } else {
        Moment::on_clock(kind, moment.civil, zone(call, 0)?, None).map(Value::from)
    }
}

fn narrow<'a>(call: &Call, kind: Kind) -> Result<Value<'a>> {
    Ok(own(call)?.clone().narrow(kind).into())
}

fn field<'a>(call: &Call, read: fn(DateTime) -> i32) -> Result<Value<'a>> {
    Ok(read(own(call)?.civil).into())
}

fn until(call: &Call, unit: Unit) -> Result<i128> {
    own(call)?.until(moment(&call.arguments[0])?, unit)
}

fn add<'a>(call: &Call, sign: i128, unit: Unit) -> Result<Value<'a>> {
    own(call)?.plus(nanos(call, 0, sign)?, unit).map(Value::from)
}

fn add_amount<'a>(call: &Call, sign: i128) -> Result<Value<'a>> {
    match call.arguments {
        [_, named] => add(call, sign, unit(named)?),
        _ => own(call)?.plus(sign * length(&call.arguments[0])?, Unit::Nanos(1)).map(Value::from),
    }
}
