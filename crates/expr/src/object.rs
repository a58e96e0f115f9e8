use std::fmt;

use jiff::SignedDuration;
use uuid::Uuid;

use crate::decimal::Decimal;
use crate::json_path::JsonPath;
use crate::pattern::Pattern;
use crate::time::{Formatter, Moment, Zone, iso};

/// The Java objects that are neither plain numbers, text nor collections.
#[derive(Clone, Debug)]
pub enum Object {
    Builder(String),
    /// What `getClass()` and `T(…)` give: the full name.
    Class(&'static str),
    /// One of a fixed few, such as a charset or a day of the week: its type and its name.
    Constant(&'static str, &'static str),
    Uuid(Uuid),
    Decimal(Decimal),
    Moment(Moment),
    /// `java.util.Date`.
    Date(Moment),
    Duration(SignedDuration),
    Zone(Zone),
    Formatter(Formatter),
    Pattern(Pattern),
    JsonPath(JsonPath),
}

impl Object {
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Builder(_) => "StringBuilder",
            Self::Class(_) => "Class",
            Self::Constant(type_name, _) => type_name,
            Self::Uuid(_) => "UUID",
            Self::Moment(moment) => moment.kind.name(),
            Self::Decimal(_) => "BigDecimal",
            Self::Date(_) => "Date",
            Self::Duration(_) => "Duration",
            Self::Zone(_) => "ZoneId",
            Self::Formatter(formatter) if formatter.is_simple => "SimpleDateFormat",
            Self::Formatter(_) => "DateTimeFormatter",
            Self::Pattern(_) => "Pattern",
            Self::JsonPath(_) => "JsonPath",
        }
    }

    pub(crate) fn extent(&self) -> usize {
        match self {
            Self::Builder(text) => text.len(),
            // Each digit of a long decimal takes far more work than a byte of text.
            Self::Decimal(decimal) => size_of::<Self>() + 64 * decimal.length(),
            _ => size_of::<Self>(),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builder(text) => f.write_str(text),
            Self::Class(name) => write!(f, "class {name}"),
            Self::Constant("DayOfWeek" | "Month", name) => f.write_str(&name.to_uppercase()),
            Self::Constant(_, name) => f.write_str(name),
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::Decimal(decimal) => decimal.fmt(f),
            Self::Moment(moment) => moment.fmt(f),
            Self::Date(date) => f.write_str(&Formatter::standard(iso::DATE_AS_TEXT).format(date).unwrap_or_default()),
            // Java puts a minus before each number, where ISO 8601 puts one before the whole.
            Self::Duration(duration) if duration.is_negative() => {
                let parts = duration.to_string();
                let parts = parts.trim_start_matches("-PT").split_inclusive(['H', 'M']);
                f.write_str("PT").and_then(|()| parts.into_iter().try_for_each(|part| write!(f, "-{part}")))
            }
            Self::Duration(duration) => duration.fmt(f),
            Self::Zone(zone) => zone.fmt(f),
            Self::Formatter(_) | Self::Pattern(_) | Self::JsonPath(_) => f.write_str(self.type_name()),
        }
    }
}
