//! Fits numbers to numeric columns.

use leat_core::Decimal;

use super::Misfit;

/// How far an exponent may move the point. Past that, a few bytes would spell out to a great many.
const MAX_SPELLED_OUT: i64 = 1000;

/// Each `as_…` method gives the spelling to send, or `None` if the number's own will do.
pub struct Number<'a> {
    text: &'a str,
    value: Decimal<'a>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Some(Self { text, value: Decimal::parse(text)? })
    }

    pub fn as_integer(&self, is_unsigned: bool) -> Result<Option<String>, Misfit> {
        let fits = |text: &str| if is_unsigned { text.parse::<u64>().is_ok() } else { text.parse::<i64>().is_ok() };
        if fits(self.text) {
            return Ok(None);
        }
        if self.value.scale() > 0 {
            return Err(self.misfit("is not a whole number"));
        }
        Some(self.spelled_out()?).filter(|text| fits(text)).map(Some).ok_or_else(|| self.misfit("is out of range"))
    }

    pub fn as_decimal(&self, scale: Option<i64>) -> Result<Option<String>, Misfit> {
        if let Some(scale) = scale.filter(|&scale| self.value.scale() > scale) {
            return Err(self.misfit(&format!("would be rounded to {scale} decimal places")));
        }
        // MySQL reads a number with an exponent as a double.
        if self.value.has_exponent() || self.is_padded() { self.spelled_out().map(Some) } else { Ok(None) }
    }

    pub fn as_float(&self, is_single: bool) -> Result<Option<String>, Misfit> {
        if !self.value.fits_float(is_single) {
            return Err(self.misfit("would lose digits in floating point"));
        }
        let text = self.text.trim_ascii();
        // MySQL cuts a long number short unless it has an exponent.
        Ok(if text.len() >= 30 { Some(self.value.scientific()) } else { self.is_padded().then(|| text.to_owned()) })
    }

    /// SQLite keeps 64-bit integers and doubles.
    pub fn as_sqlite(&self) -> Result<Option<String>, Misfit> {
        self.as_integer(false).or_else(|_| self.as_float(false))
    }

    /// `None` if MySQL's JSON parser reads it exactly, and otherwise a literal: a double, or failing that a decimal.
    pub fn in_mysql_json(&self) -> Result<Option<String>, Misfit> {
        const MAX_DECIMAL: (i64, i64) = (65, 30);
        let is_short = !self.value.has_exponent() && self.text.bytes().filter(u8::is_ascii_digit).count() <= 15;
        let (scale, (_, point)) = (self.value.scale().max(0), self.value.extent());
        if is_short || self.text.parse::<i64>().is_ok() || self.text.parse::<u64>().is_ok() {
            Ok(None)
        } else if self.text.contains(['.', 'e', 'E']) && self.value.fits_float(false) {
            Ok(Some(self.value.scientific()))
        } else if point.max(0) + scale <= MAX_DECIMAL.0 && scale <= MAX_DECIMAL.1 {
            self.spelled_out().map(Some)
        } else {
            Err(self.misfit("would lose digits in MySQL's JSON; send it as a string"))
        }
    }

    fn is_padded(&self) -> bool {
        self.text.trim_ascii().len() < self.text.len()
    }

    fn spelled_out(&self) -> Result<String, Misfit> {
        let (count, point) = self.value.extent();
        if point.abs() > MAX_SPELLED_OUT {
            return Err(self.misfit("is out of range"));
        }
        let (sign, digits, distance) =
            (self.value.sign(), self.value.digits().collect::<String>(), point.unsigned_abs() as usize);
        Ok(match point {
            _ if count == 0 => "0".into(),
            ..=0 => format!("{sign}0.{}{digits}", "0".repeat(distance)),
            _ if distance >= count => format!("{sign}{digits:0<distance$}"),
            _ => format!("{sign}{}.{}", &digits[..distance], &digits[distance..]),
        })
    }

    fn misfit(&self, complaint: &str) -> Misfit {
        Misfit::new("22003", self.text, complaint)
    }
}
