//! `--ok-on` and `--dead-letter-on`, which overrule what a status means otherwise.

use hyper::StatusCode;
use leat_core::options::{FromOption, OptionError, Options};

use crate::options::{DEAD_LETTER_ON, OK_ON};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    DeadLetter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    Code(u16),
    /// The first digit.
    Class(u16),
}

impl FromOption for Pattern {
    fn from_option(text: &str) -> Result<Self, String> {
        match text
            .to_ascii_lowercase()
            .strip_suffix("xx")
            .map_or_else(|| text.parse().map(Self::Code), |it| it.parse().map(Self::Class))
        {
            Ok(pattern @ (Self::Code(200..600) | Self::Class(2..6))) => Ok(pattern),
            _ => Err(format!("{text:?} is not a status such as 404, or a class such as 4xx")),
        }
    }
}

pub struct Statuses(Vec<(Pattern, Verdict)>);

impl Statuses {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let [ok, dead] =
            [&OK_ON, &DEAD_LETTER_ON].map(|spec| given.get::<Vec<Pattern>>(spec).map(Option::unwrap_or_default));
        let (ok, dead) = (ok?, dead?);
        if ok.iter().any(|pattern| dead.contains(pattern)) {
            return Err(OK_ON.error("--dead-letter-on has the same status"));
        }
        Ok(Self(
            ok.into_iter()
                .map(|it| (it, Verdict::Ok))
                .chain(dead.into_iter().map(|it| (it, Verdict::DeadLetter)))
                .collect(),
        ))
    }

    /// A class leaves out the statuses that are never about one record: with an expired token, `--ok-on=4xx` would pass
    /// a whole backlog over.
    pub fn verdict(&self, status: StatusCode) -> Option<Verdict> {
        let (code, of) =
            (status.as_u16(), |wanted| self.0.iter().find(|(it, _)| *it == wanted).map(|(_, verdict)| *verdict));
        let is_about_the_app = matches!(code, 401 | 403 | 407 | 408 | 425 | 429);
        of(Pattern::Code(code)).or_else(|| of(Pattern::Class(code / 100)).filter(|_| !is_about_the_app))
    }
}
