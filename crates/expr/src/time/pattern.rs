//! The patterns of `DateTimeFormatter`, which formatting and parsing share.

use std::borrow::Cow;

use super::{Kind, Zone};
use crate::error::{Result, fail};
use crate::limits;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Each letter, and how many times it may be repeated.
const LETTERS: &[(&str, usize)] = &[("yuME", 4), ("dHhmsV", 2), ("Dz", 3), ("a", 1), ("S", 9), ("XxZ", 5)];

/// Patterns for Java's own formats. They use two signs that Java reserves: `#` is the point and fraction of a second,
/// if there is one (`##` in groups of three digits), and `{` is a region in brackets, if there is one.
pub mod iso {
    pub const LOCAL_DATE: &str = "uuuu-MM-dd";
    pub const LOCAL_TIME: &str = "HH:mm[:ss#]";
    pub const LOCAL_DATE_TIME: &str = "uuuu-MM-dd'T'HH:mm[:ss#]";
    pub const OFFSET_DATE_TIME: &str = "uuuu-MM-dd'T'HH:mm[:ss#]XXXXX";
    pub const ZONED_DATE_TIME: &str = "uuuu-MM-dd'T'HH:mm[:ss#]XXXXX{";
    pub const DATE: &str = "uuuu-MM-dd[XXXXX]";
    pub const DATE_TIME: &str = "uuuu-MM-dd'T'HH:mm[:ss#][XXXXX{]";
    pub const INSTANT: &str = "uuuu-MM-dd'T'HH:mm:ss##XXXXX";
    pub const BASIC_DATE: &str = "uuuuMMdd[XXXX]";
    pub const DATE_AS_TEXT: &str = "EEE MMM dd HH:mm:ss z y";
    /// As Spring Boot has Jackson write a `Date`, in UTC.
    pub const DATE_AS_JSON: &str = "uuuu-MM-dd'T'HH:mm:ss.SSSxxx";
}

#[derive(Clone, Debug)]
pub struct Formatter {
    pub(super) pattern: Cow<'static, str>,
    /// Instants are written in this zone, and text without a zone is read in it.
    pub(super) zone: Option<Zone>,
    /// It is a `SimpleDateFormat`, which reads more kinds of text.
    pub is_simple: bool,
}

#[derive(Clone, Copy)]
pub enum Piece {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    Open,
    Close,
}

impl Formatter {
    pub fn new(pattern: &str) -> Result<Self> {
        if pattern.chars().nth(limits::DATE_PATTERN_LENGTH).is_some() {
            return fail!("the date pattern is longer than {} characters", limits::DATE_PATTERN_LENGTH);
        }
        let is_known = |letter, count| LETTERS.iter().any(|(letters, most)| letters.contains(letter) && count <= *most);
        let mut open = 0;
        for piece in pieces(pattern) {
            match piece {
                Piece::Field('Y', _) => return fail!("Y is the year of the week, and not supported; the year is y"),
                Piece::Field(letter, count) if !is_known(letter, count) || (letter, count) == ('Z', 4) => {
                    let field = letter.to_string().repeat(count);
                    return fail!("{field} is not supported in a date pattern; plain text goes in quotes");
                }
                Piece::Open => open += 1,
                Piece::Close if open == 0 => return fail!("the date pattern has a ] without its ["),
                Piece::Close => open -= 1,
                _ => {}
            }
        }
        if open > 0 || pattern.matches('\'').count() % 2 == 1 {
            return fail!("the date pattern leaves a quote or [ open");
        }
        Ok(Self { pattern: pattern.to_owned().into(), zone: None, is_simple: false })
    }

    /// From the pattern of a `SimpleDateFormat`, in which a few letters mean something else and brackets are plain text.
    pub fn simple(pattern: &str) -> Result<Self> {
        let (mut translated, mut plain) = (String::new(), String::new());
        let flush = |translated: &mut String, plain: &mut String| {
            let quote = if plain.chars().all(|character| "'-:./, ".contains(character)) { "" } else { "'" };
            translated.extend([quote, &std::mem::take(plain).replace('\'', "''"), quote]);
        };
        for piece in pieces(pattern) {
            match piece {
                Piece::Literal(character) => plain.push(character),
                Piece::Open => plain.push('['),
                Piece::Close => plain.push(']'),
                Piece::Field(sign @ ('#' | '{' | '}'), count) => plain.extend(std::iter::repeat_n(sign, count)),
                Piece::Field('S', count) if count != 3 => return fail!("S counts milliseconds here, so write SSS"),
                Piece::Field(letter @ ('u' | 'x' | 'V'), _) => {
                    return fail!("{letter} is not supported in the pattern of a SimpleDateFormat");
                }
                Piece::Field(letter, count) => {
                    flush(&mut translated, &mut plain);
                    let most = if "aZ".contains(letter) {
                        1
                    } else if "ME".contains(letter) {
                        4
                    } else {
                        count
                    };
                    translated.extend(std::iter::repeat_n(letter, count.min(most)));
                }
            }
        }
        if pattern.matches('\'').count() % 2 == 1 {
            return fail!("the date pattern leaves a quote open");
        }
        flush(&mut translated, &mut plain);
        Ok(Self { zone: Some(Zone::system()), is_simple: true, ..Self::new(&translated)? })
    }

    pub fn standard(pattern: &'static str) -> Self {
        Self { pattern: pattern.into(), zone: (pattern == iso::INSTANT).then_some(Zone::UTC), is_simple: false }
    }

    /// What `parse` uses when it is given no formatter.
    pub fn default_for(kind: Kind) -> Self {
        Self::standard(match kind {
            Kind::Instant => iso::INSTANT,
            Kind::LocalDate => iso::LOCAL_DATE,
            Kind::LocalTime => iso::LOCAL_TIME,
            Kind::LocalDateTime => iso::LOCAL_DATE_TIME,
            Kind::OffsetDateTime => iso::OFFSET_DATE_TIME,
            Kind::ZonedDateTime => iso::ZONED_DATE_TIME,
        })
    }

    pub fn with_zone(&self, zone: Zone) -> Self {
        Self { zone: Some(if self.pattern == iso::INSTANT { Zone::UTC } else { zone }), ..self.clone() }
    }

    /// Takes `state` through each piece. A step that fails undoes its optional section or, outside one, the whole.
    pub(super) fn run<S: Clone>(&self, mut state: S, step: impl Fn(&mut S, Piece) -> Option<()>) -> Option<S> {
        let (mut saved, mut failed_at) = (Vec::new(), None);
        for piece in pieces(&self.pattern) {
            match piece {
                Piece::Open => saved.push(state.clone()),
                Piece::Close if failed_at == Some(saved.len()) => (state, failed_at) = (saved.pop()?, None),
                Piece::Close => _ = saved.pop(),
                _ if failed_at.is_none() && step(&mut state, piece).is_none() => failed_at = Some(saved.len()),
                _ => {}
            }
        }
        failed_at.is_none().then_some(state)
    }
}

fn pieces(pattern: &str) -> impl Iterator<Item = Piece> {
    let (mut characters, mut is_quoted) = (pattern.chars().peekable(), false);
    std::iter::from_fn(move || {
        let mut character = characters.next()?;
        while character == '\'' && characters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
            character = characters.next()?;
        }
        Some(match character {
            _ if is_quoted => Piece::Literal(character),
            '[' => Piece::Open,
            ']' => Piece::Close,
            'a'..='z' | 'A'..='Z' | '#' | '{' | '}' => {
                Piece::Field(character, 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count())
            }
            _ => Piece::Literal(character),
        })
    })
}
