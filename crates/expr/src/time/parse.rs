use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::pattern::Piece;
use super::{DAYS, Formatter, Kind, MONTHS, Moment, Zone};
use crate::EvalError;
use crate::error::{Result, excerpt, fail};

/// The text that is left, and the fields that have been read.
#[derive(Clone, Default)]
struct Reading<'t> {
    rest: &'t str,
    /// As `SimpleDateFormat` does, it takes numbers without their zeros, and names short or in full.
    is_lenient: bool,
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    weekday: Option<i32>,
    hour: Option<i32>,
    clock_hour: Option<i32>,
    half_of_day: Option<i32>,
    minute: i32,
    second: i32,
    nano: i32,
    offset: Option<Offset>,
    zone: Option<Zone>,
}

impl Formatter {
    pub fn parse(&self, kind: Kind, text: &str) -> Result<Moment> {
        let rest = leat_core::without_bom(text).trim();
        let start = Reading { rest, is_lenient: self.is_simple, ..Reading::default() };
        // A `SimpleDateFormat` stops where its pattern does, though not inside a number.
        let is_done = |reading: &Reading| {
            reading.rest.is_empty() || self.is_simple && !reading.rest.starts_with(|next: char| next.is_ascii_digit())
        };
        let Some(mut reading) = self.run(start, Reading::read).filter(is_done) else {
            let shown = self.pattern.replace("##", "#").replace('#', "[.S]").replace('{', "");
            return fail!("{} does not fit the pattern {shown}", excerpt(text));
        };
        if self.is_simple {
            reading.fill_from_epoch();
        }
        let wrong = |cause: EvalError| EvalError::new(format!("{} is no {}: {cause}", excerpt(text), kind.name()));
        reading.resolve(kind, self.zone.clone()).map_err(wrong)
    }
}

impl Reading<'_> {
    fn read(&mut self, piece: Piece) -> Option<()> {
        let (letter, count) = match piece {
            Piece::Field(letter, count) => (letter, count),
            Piece::Literal(character) => return self.rest.strip_prefix(character).map(|rest| self.rest = rest),
            Piece::Open | Piece::Close => return None,
        };
        let count =
            if self.is_lenient && "MdDHhms".contains(letter) && (letter != 'M' || count < 3) { 1 } else { count };
        match letter {
            'y' if count <= 2 && self.is_lenient => self.year = Some(self.short_year()?),
            'y' | 'u' if count == 2 => self.year = Some(2000 + self.digits(2, 2)?),
            'y' | 'u' => self.year = Some(self.digits(count, 4)?),
            'M' if count > 2 => self.month = Some(1 + self.name(&MONTHS, count)?),
            'M' => self.month = Some(self.digits(count, 2)?),
            'd' => self.day = Some(self.digits(count, 2)?),
            'D' => self.day_of_year = Some(self.digits(count, 3)?),
            'E' => self.weekday = Some(self.name(&DAYS, count)?),
            'a' => self.half_of_day = Some(self.name(&["AM", "PM"], 4)?),
            'H' => self.hour = Some(self.digits(count, 2)?),
            'h' => self.clock_hour = Some(self.digits(count, 2).filter(|hour| *hour <= 12)?),
            'm' => self.minute = self.digits(count, 2)?,
            's' => self.second = self.digits(count, 2)?,
            'S' => self.fraction(count, count)?,
            '#' if self.read(Piece::Literal('.')).is_some() => self.fraction(1, 9)?,
            '{' if self.read(Piece::Literal('[')).is_some() => self.zone().and(self.read(Piece::Literal(']')))?,
            '#' | '{' => {}
            'V' | 'z' => self.zone()?,
            _ => (self.offset, self.rest) = offset(self.rest).map(|(offset, rest)| (Some(offset), rest))?,
        }
        Some(())
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i32> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        digits.parse().ok().filter(|_| digits.len() >= least)
    }

    /// Two digits stand for a year from 80 years ago to 20 years on.
    fn short_year(&mut self) -> Option<i32> {
        let is_in_full = self.rest.bytes().take_while(u8::is_ascii_digit).count() == 4;
        let first = i32::from(jiff::Zoned::now().year()) - 80;
        if is_in_full { self.digits(4, 4) } else { Some(first + (self.digits(2, 2)? - first).rem_euclid(100)) }
    }

    fn fill_from_epoch(&mut self) {
        self.year.get_or_insert(1970);
        if self.day_of_year.is_none() {
            (self.month, self.day) = (self.month.or(Some(1)), self.day.or(Some(1)));
        }
        (self.clock_hour, self.half_of_day) = (self.clock_hour.or(Some(0)), self.half_of_day.or(Some(0)));
    }

    fn fraction(&mut self, least: usize, most: usize) -> Option<()> {
        let before = self.rest.len();
        self.nano = self.digits(least, most)? * 10_i32.pow((9 + self.rest.len() - before) as u32);
        Some(())
    }

    /// Which of `names` comes next: in full for four letters, and otherwise its first three.
    fn name(&mut self, names: &[&str], count: usize) -> Option<i32> {
        let full = names.iter().copied().zip(0..).filter(|_| count == 4 || self.is_lenient);
        let short = names.iter().filter_map(|name| name.get(..3)).zip(0..).filter(|_| count != 4 || self.is_lenient);
        let mut spellings = full.chain(short);
        let is_next = |name: &str| self.rest.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name));
        let (name, index) = spellings.find(|(name, _)| is_next(name))?;
        self.rest = &self.rest[name.len()..];
        Some(index)
    }

    fn zone(&mut self) -> Option<()> {
        let is_in_id = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let (id, rest) = self.rest.split_at(self.rest.bytes().take_while(is_in_id).count());
        (self.zone, self.rest) = (Some(Zone::named(id).ok()?), rest);
        Some(())
    }

    fn resolve(self, kind: Kind, default_zone: Option<Zone>) -> Result<Moment> {
        let date = if kind == Kind::LocalTime { Date::ZERO } else { self.date()? };
        let civil = date.to_datetime(if kind == Kind::LocalDate { Time::MIN } else { self.time()? });
        match (self.offset, self.zone.or(default_zone)) {
            _ if !kind.is_instant() => Moment::on_clock(kind, civil, Zone::UTC, None),
            (Some(offset), Some(zone)) if kind == Kind::ZonedDateTime => {
                Moment::at(kind, Moment::on_clock(kind, civil, Zone::fixed(offset), None)?.nanos(), zone)
            }
            (Some(offset), _) => Moment::on_clock(kind, civil, Zone::fixed(offset), None),
            (None, Some(zone)) => Moment::on_clock(kind, civil, zone, None),
            (None, None) => fail!("it has no offset or zone"),
        }
    }

    /// The number of digits read keeps each cast in range.
    fn date(&self) -> Result<Date> {
        let date = match (self.year, self.month, self.day, self.day_of_year) {
            (Some(year), Some(month), Some(day), _) => Date::new(year as i16, month as i8, day as i8),
            (Some(year), .., Some(day)) => Date::ZERO.with().year(year as i16).day_of_year(day as i16).build(),
            _ => return fail!("it has no full date"),
        };
        let is_on_weekday =
            |date: &Date| self.weekday.is_none_or(|day| day == i32::from(date.weekday().to_monday_zero_offset()));
        date.ok().filter(is_on_weekday).map_or_else(|| fail!("the calendar has no such day"), Ok)
    }

    fn time(&self) -> Result<Time> {
        let on_clock = self.clock_hour.zip(self.half_of_day).map(|(hour, half)| hour % 12 + half * 12);
        let Some(hour) = self.hour.or(on_clock) else { return fail!("it has no hour: H, or h with a") };
        let time = Time::new(hour as i8, self.minute as i8, self.second as i8, self.nano);
        time.map_or_else(|_| fail!("the clock has no such time"), Ok)
    }
}

/// The offset that `text` starts with (`Z`, `+02`, `+0200` or `+02:00`), and the rest.
pub fn offset(text: &str) -> Option<(Offset, &str)> {
    if let Some(rest) = text.strip_prefix('Z') {
        return Some((Offset::UTC, rest));
    }
    let mut reading = Reading { rest: text.strip_prefix(['+', '-'])?, ..Reading::default() };
    let mut seconds = reading.digits(2, 2)? * 3600;
    for size in [60, 1] {
        let mut further =
            Reading { rest: reading.rest.strip_prefix(':').unwrap_or(reading.rest), ..Reading::default() };
        let Some(part) = further.digits(2, 2).filter(|part| *part < 60) else { break };
        (seconds, reading) = (seconds + part * size, further);
    }
    let offset = Offset::from_seconds(if text.starts_with('-') { -seconds } else { seconds }).ok()?;
    (seconds <= 18 * 3600).then_some((offset, reading.rest))
}
