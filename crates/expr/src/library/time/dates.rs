//! `Date` and `SimpleDateFormat`, which came before `java.time`. They go by the machine's time zone.

use super::{formatter, moment, nanos};
use crate::Value;
use crate::error::{Result, fail};
use crate::library::{Class, Receiver, def};
use crate::object::Object;
use crate::time::{Formatter, Kind, MILLI, Moment, Zone};

pub const CLASSES: &[Class] = &[
    Class {
        name: "java.util.Date",
        statics: &[
            def("new(millis?)", |call| {
                date(if call.has(0) { nanos(call, 0, MILLI)? } else { i128::from(leat_core::now_ms()) * MILLI })
            }),
            def("from(instant)", |call| date(instant(&call.arguments[0])?)),
        ],
    },
    Class {
        name: "java.text.SimpleDateFormat",
        statics: &[def("new(simplePattern, locale?)", |call| match call.arguments[0].as_object() {
            Some(Object::Formatter(_)) => call.check_locale(1).map(|()| call.arguments[0].clone()),
            _ => call.check_locale(1).and(Ok(Object::Formatter(Formatter::simple(&call.text(0)?)?).into())),
        })],
    },
];

pub const DATE: Receiver = Receiver {
    name: "Date",
    accepts: |value| matches!(value.as_object(), Some(Object::Date(_))),
    methods: &[
        def("getTime()", |call| Ok(Value::Long((instant(&call.target)? / MILLI) as i64))),
        def("toInstant()", |call| Moment::instant(instant(&call.target)?).map(Value::from)),
        def("before(other)", |call| Ok((instant(&call.target)? < instant(&call.arguments[0])?).into())),
        def("after(other)", |call| Ok((instant(&call.target)? > instant(&call.arguments[0])?).into())),
        def("compareTo(other)", |call| {
            Ok(Value::Int(instant(&call.target)?.cmp(&instant(&call.arguments[0])?) as i32))
        }),
    ],
};

pub const SIMPLE_DATE_FORMAT: Receiver = Receiver {
    name: "SimpleDateFormat",
    accepts: |value| value.type_name() == "SimpleDateFormat",
    methods: &[
        def("format(date)", |call| {
            let time = &call.arguments[0];
            let nanos = if time.as_i64().is_some() { nanos(call, 0, MILLI)? } else { instant(time)? };
            formatter(&call.target)?.format(&Moment::instant(nanos)?).map(Value::from)
        }),
        def("parse(text)", |call| date(formatter(&call.target)?.parse(Kind::Instant, &call.text(0)?)?.nanos())),
    ],
};

fn date<'a>(nanos: i128) -> Result<Value<'a>> {
    Ok(Object::Date(Moment::at(Kind::ZonedDateTime, nanos - nanos.rem_euclid(MILLI), Zone::system())?).into())
}

/// In nanoseconds since the epoch.
fn instant(value: &Value) -> Result<i128> {
    match value.as_object() {
        Some(Object::Date(date)) => Ok(date.nanos()),
        _ if moment(value).is_ok_and(|moment| moment.kind.is_instant()) => moment(value).map(Moment::nanos),
        _ => fail!("expected a Date or an Instant, found {}", value.describe()),
    }
}
