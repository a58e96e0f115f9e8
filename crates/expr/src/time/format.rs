use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::Offset;

use super::pattern::Piece;
use super::{DAYS, Formatter, Kind, MONTHS, Moment, iso};
use crate::error::{Result, excerpt, fail};

impl Formatter {
    pub fn format(&self, moment: &Moment) -> Result<String> {
        let moment = match &self.zone {
            Some(zone) if moment.kind.is_instant() => &Moment::at(Kind::ZonedDateTime, moment.nanos(), zone.clone())?,
            _ => moment,
        };
        match (self.run(String::new(), |out, piece| write_piece(out, piece, moment)), moment.kind) {
            (Some(text), _) => Ok(text),
            (None, Kind::Instant) => fail!("an Instant needs a zone to be formatted; add .atZone(…) or .withZone(…)"),
            (None, kind) => fail!("{} lacks a field of the pattern {}", kind.name(), excerpt(&self.pattern)),
        }
    }
}

/// Java's `toString`, which leaves out seconds that are zero, except in an `Instant`.
pub fn to_string(moment: &Moment) -> String {
    let has_seconds = moment.civil.second() != 0 || moment.civil.subsec_nanosecond() != 0;
    let pattern = match (moment.kind, has_seconds) {
        (Kind::Instant, _) => iso::INSTANT,
        (Kind::LocalDate, _) => iso::LOCAL_DATE,
        (_, true) => "[uuuu-MM-dd'T']HH:mm:ss##[XXXXX{]",
        (_, false) => "[uuuu-MM-dd'T']HH:mm[XXXXX{]",
    };
    Formatter::standard(pattern).format(moment).unwrap_or_default()
}

/// `None` if the moment lacks the field.
fn write_piece(out: &mut String, piece: Piece, moment: &Moment) -> Option<()> {
    let (letter, count) = match piece {
        Piece::Field(letter, count) => (letter, count),
        Piece::Literal(character) => return out.write_char(character).ok(),
        Piece::Open | Piece::Close => return None,
    };
    let has_field = match letter {
        'y' | 'u' | 'M' | 'd' | 'D' | 'E' => moment.kind.has_date(),
        'X' | 'x' | 'Z' | 'V' | 'z' | '{' => moment.kind.has_zone(),
        _ => moment.kind.has_time(),
    };
    has_field.then(|| out.push_str(&field(letter, count, moment)))
}

fn field(letter: char, count: usize, moment: &Moment) -> String {
    let civil = moment.civil;
    let number = |number: i16| format!("{number:0width$}", width = count + usize::from(number < 0));
    let name = |name: &str| name[..if count == 4 { name.len() } else { 3 }].to_owned();
    let fraction = || format!("{:09}", civil.subsec_nanosecond());
    match letter {
        'y' | 'u' if count == 2 => number(civil.year().rem_euclid(100)),
        'y' | 'u' => number(civil.year()),
        'M' if count > 2 => name(MONTHS[civil.month() as usize - 1]),
        'M' => number(civil.month().into()),
        'd' => number(civil.day().into()),
        'D' => number(civil.day_of_year()),
        'E' => name(DAYS[civil.weekday().to_monday_zero_offset() as usize]),
        'a' => if civil.hour() < 12 { "AM" } else { "PM" }.to_owned(),
        'H' => number(civil.hour().into()),
        'h' => number(((civil.hour() + 11) % 12 + 1).into()),
        'm' => number(civil.minute().into()),
        's' => number(civil.second().into()),
        'S' => fraction()[..count].to_owned(),
        '#' if civil.subsec_nanosecond() == 0 => String::new(),
        '#' => {
            let digits = fraction().trim_end_matches('0').len().next_multiple_of(if count == 2 { 3 } else { 1 });
            format!(".{}", &fraction()[..digits])
        }
        '{' => moment.zone.region.as_ref().map(|region| format!("[{region}]")).unwrap_or_default(),
        'z' if moment.zone.region.is_some() => {
            let instant = Timestamp::from_nanosecond(moment.nanos()).unwrap_or(Timestamp::MAX);
            moment.zone.rules.to_offset_info(instant).abbreviation().to_owned()
        }
        'V' | 'z' => moment.zone.to_string(),
        _ => offset(moment.offset, letter, count),
    }
}

pub fn offset(offset: Offset, letter: char, count: usize) -> String {
    let (letter, count) = if letter != 'Z' {
        (letter, count)
    } else if count == 5 {
        ('X', 5)
    } else {
        ('x', 2)
    };
    let total = offset.seconds().abs();
    if total == 0 && letter == 'X' {
        return "Z".to_owned();
    }
    let (minutes, seconds) = (total / 60 % 60, total % 60);
    let colon = if count == 3 || count == 5 { ":" } else { "" };
    let mut text = format!("{}{:02}", if offset.is_negative() { '-' } else { '+' }, total / 3600);
    for (part, is_shown) in [(minutes, count > 1 || minutes > 0), (seconds, count > 3 && seconds > 0)] {
        if is_shown {
            _ = write!(text, "{colon}{part:02}");
        }
    }
    text
}
