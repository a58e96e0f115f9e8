//! Decimal numbers, judged by their digits.

use super::Misfit;

/// How far an exponent may move the point. Past that, a few bytes would spell out to a great many.
const MAX_SPELLED_OUT: i64 = 1000;

/// Each `as_…` method gives the spelling to send, or `None` if the number's own will do.
pub struct Number<'a> {
    text: &'a str,
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let trimmed = text.trim_ascii();
        let (whole, rest) = split_digits(trimmed.strip_prefix(['-', '+']).unwrap_or(trimmed));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = if rest.is_empty() { None } else { Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?) };
        let is_negative = trimmed.starts_with('-');
        (whole.len() + fraction.len() > 0).then_some(Self { text, is_negative, whole, fraction, exponent })
    }

    pub fn as_integer(&self, is_unsigned: bool) -> Result<Option<String>, Misfit> {
        let fits = |text: &str| if is_unsigned { text.parse::<u64>().is_ok() } else { text.parse::<i64>().is_ok() };
        if fits(self.text) {
            return Ok(None);
        }
        if self.scale() > 0 {
            return Err(self.misfit("is not a whole number"));
        }
        Some(self.spelled_out()?).filter(|text| fits(text)).map(Some).ok_or_else(|| self.misfit("is out of range"))
    }

    pub fn as_decimal(&self, scale: Option<i64>) -> Result<Option<String>, Misfit> {
        if let Some(scale) = scale.filter(|&scale| self.scale() > scale) {
            return Err(self.misfit(&format!("would be rounded to {scale} decimal places")));
        }
        // MySQL reads a number with an exponent as a double.
        if self.exponent.is_some() || self.is_padded() { self.spelled_out().map(Some) } else { Ok(None) }
    }

    /// A number fits if the nearest float, printed to as many digits, is that number again.
    pub fn as_float(&self, is_single: bool) -> Result<Option<String>, Misfit> {
        let (count, _) = self.extent();
        let text = self.text.trim_ascii();
        let always_kept = if is_single { f32::DIGITS } else { f64::DIGITS } as usize;
        let is_plainly_kept = count == 0 || (count <= always_kept && self.exponent.is_none() && text.len() < 30);
        if !is_plainly_kept && !self.survives_as_float(is_single) {
            return Err(self.misfit("would lose digits in floating point"));
        }
        // MySQL cuts a long number short unless it has an exponent.
        Ok(if text.len() >= 30 { Some(self.scientific()) } else { self.is_padded().then(|| text.to_owned()) })
    }

    fn survives_as_float(&self, is_single: bool) -> bool {
        const MOST_DIGITS: usize = 40;
        let (text, places) = (self.text.trim_ascii(), self.extent().0.min(MOST_DIGITS) - 1);
        let printed = if is_single {
            text.parse::<f32>().map(|float| [format!("{float:e}"), format!("{float:.places$e}")])
        } else {
            text.parse::<f64>().map(|float| [format!("{float:e}"), format!("{float:.places$e}")])
        };
        let is_same = |other: Number<'_>| other.extent() == self.extent() && other.digits().eq(self.digits());
        printed.iter().flatten().any(|text| Number::parse(text).is_some_and(is_same))
    }

    fn is_padded(&self) -> bool {
        self.text.trim_ascii().len() < self.text.len()
    }

    fn all_digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// From the first digit that is not zero to the last.
    fn digits(&self) -> impl Iterator<Item = char> {
        self.all_digits().skip_while(|&digit| digit == b'0').take(self.extent().0).map(char::from)
    }

    /// How many [digits](Self::digits) there are, and how far after their start the point stands.
    fn extent(&self) -> (usize, i64) {
        let Some(leading) = self.all_digits().position(|digit| digit != b'0') else { return (0, 0) };
        let trailing = self.all_digits().rev().take_while(|&digit| digit == b'0').count();
        let point = self.whole.len() as i64 - leading as i64 + i64::from(self.exponent.unwrap_or(0));
        (self.whole.len() + self.fraction.len() - leading - trailing, point)
    }

    /// The decimal places that it needs: 2 for 0.250, and -2 for 300.
    fn scale(&self) -> i64 {
        match self.extent() {
            (0, _) => i64::MIN,
            (count, point) => count as i64 - point,
        }
    }

    fn spelled_out(&self) -> Result<String, Misfit> {
        let (count, point) = self.extent();
        if point.abs() > MAX_SPELLED_OUT {
            return Err(self.misfit("is out of range"));
        }
        let (sign, digits, distance) = (self.sign(), self.digits().collect::<String>(), point.unsigned_abs() as usize);
        Ok(match point {
            _ if count == 0 => "0".into(),
            ..=0 => format!("{sign}0.{}{digits}", "0".repeat(distance)),
            _ if distance >= count => format!("{sign}{digits:0<distance$}"),
            _ => format!("{sign}{}.{}", &digits[..distance], &digits[distance..]),
        })
    }

    fn scientific(&self) -> String {
        format!("{}0.{}0e{}", self.sign(), self.digits().collect::<String>(), self.extent().1)
    }

    fn sign(&self) -> &'static str {
        if self.is_negative { "-" } else { "" }
    }

    fn misfit(&self, complaint: &str) -> Misfit {
        Misfit::new("22003", self.text, complaint)
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
