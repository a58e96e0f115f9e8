//! Numbers that add up without rounding.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::number::Number;
use crate::{EvalError, Value};

/// The digits of a term on either side of its point. Every double fits, and `1e999999999` cannot fill the memory.
const MAX_DIGITS: usize = 400;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Exact {
    Whole(i64),
    /// Plain digits, with as many decimals as the term that had most.
    Decimal(String),
}

impl Exact {
    pub const ZERO: Self = Self::Whole(0);

    /// A number, or text that is one. A double counts as the shortest decimal that stands for it.
    pub fn of(value: &Value) -> Result<Self> {
        let no_number = || EvalError::new(format!("expected a number, found {}", value.describe()));
        if let Some(whole) = value.as_i64() {
            return Ok(Self::Whole(whole));
        } else if !matches!(value, Value::Text(_)) && Number::of(value).is_none() {
            return Err(no_number());
        }
        let text = value.to_text();
        let text = crate::json::trim(&text);
        if let Ok(whole) = text.parse() {
            return Ok(Self::Whole(whole));
        } else if let Some(short) = Short::parse(text) {
            return Ok(short.into());
        }
        // Rust's grammar for floats is the usual one, while BigDecimal's also takes `1_0`.
        let is_number = text.len() <= 3 * MAX_DIGITS && text.parse::<f64>().is_ok();
        let number: BigDecimal = is_number.then(|| text.parse().ok()).flatten().ok_or_else(no_number)?;
        let decimals = i128::from(number.fractional_digit_count());
        if decimals.max(i128::from(number.digits()) - decimals) > MAX_DIGITS as i128 {
            return fail!("a number has more than {MAX_DIGITS} digits before or after its point");
        }
        Ok(Self::from_big(&number))
    }

    pub fn plus(&self, other: &Self) -> Result<Self> {
        if let (Self::Whole(left), Self::Whole(right)) = (self, other)
            && let Some(sum) = left.checked_add(*right)
        {
            return Ok(Self::Whole(sum));
        } else if let Some(sum) = self.to_short().zip(other.to_short()).and_then(|(left, right)| left.plus(right)) {
            return Ok(sum.into());
        }
        let (left, right) = (self.to_big()?, other.to_big()?);
        let decimals = left.fractional_digit_count().max(right.fractional_digit_count());
        Ok(Self::from_big(&(left + right).with_scale(decimals)))
    }

    pub fn negated(&self) -> Result<Self> {
        Ok(Self::from_big(&-self.to_big()?))
    }

    pub fn compare(&self, other: &Self) -> Result<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Ok(left.cmp(right)),
            _ => Ok(self.to_big()?.cmp(&other.to_big()?)),
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Whole(whole) => Value::Long(*whole),
            Self::Decimal(digits) => Value::Digits(digits.into()),
        }
    }

    pub fn to_f64(&self) -> f64 {
        Number::of(&self.value()).map_or(f64::NAN, Number::to_f64)
    }

    /// The double that is nearest to the exact mean.
    pub fn mean(&self, count: i64) -> Result<Value<'static>> {
        Ok(match self {
            Self::Whole(sum) if sum.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => *sum as f64 / count as f64,
            _ => {
                let digits = (self.to_big()? / BigDecimal::from(count)).to_scientific_notation();
                Number::of(&Value::Digits(digits.into())).map_or(f64::NAN, Number::to_f64)
            }
        }
        .into())
    }

    fn to_short(&self) -> Option<Short> {
        match self {
            Self::Whole(whole) => Some(Short { units: *whole, decimals: 0 }),
            Self::Decimal(digits) => Short::parse(digits),
        }
    }

    fn to_big(&self) -> Result<BigDecimal> {
        match self {
            Self::Whole(whole) => Ok((*whole).into()),
            Self::Decimal(digits) => digits.parse().map_err(EvalError::new),
        }
    }

    fn from_big(number: &BigDecimal) -> Self {
        let digits = number.to_plain_string();
        digits.parse().map_or(Self::Decimal(digits), Self::Whole)
    }
}

/// A number of up to 18 digits, such as a price, which adds up several times faster than a `BigDecimal`.
#[derive(Clone, Copy)]
struct Short {
    /// In its last decimal place.
    units: i64,
    decimals: u32,
}

impl Short {
    /// Only digits with a point among them, after an optional minus.
    fn parse(text: &str) -> Option<Self> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        let (whole, fraction) = digits.split_once('.').filter(|(whole, fraction)| {
            !whole.is_empty() && !fraction.is_empty() && whole.len() + fraction.len() <= 18
        })?;
        let push = |units: i64, digit: u8| digit.is_ascii_digit().then(|| units * 10 + i64::from(digit - b'0'));
        let units = whole.bytes().chain(fraction.bytes()).try_fold(0, push)?;
        Some(Self { units: sign * units, decimals: fraction.len() as u32 })
    }

    fn plus(self, other: Self) -> Option<Self> {
        let decimals = self.decimals.max(other.decimals);
        let units = |term: Self| term.units.checked_mul(10_i64.pow(decimals - term.decimals));
        Some(Self { units: units(self)?.checked_add(units(other)?)?, decimals })
    }
}

impl From<Short> for Exact {
    fn from(Short { units, decimals }: Short) -> Self {
        if decimals == 0 {
            return Self::Whole(units);
        }
        let (sign, units, one) = (if units < 0 { "-" } else { "" }, units.unsigned_abs(), 10_u64.pow(decimals));
        Self::Decimal(format!("{sign}{}.{:0width$}", units / one, units % one, width = decimals as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_add_up_as_long_ones_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut term = || {
            let sign = if random.bool() { "-" } else { "" };
            let [whole, fraction] = [1, 0].map(|least| {
                let length = random.usize(least..13);
                (0..length).filter_map(|_| random.choice(['0', '0', '5', '9'])).collect::<String>()
            });
            format!("{sign}{whole}.{fraction}").trim_end_matches('.').to_owned()
        };
        for _ in 0..20_000 {
            let terms = [term(), term()];
            let [left, right] = terms.each_ref().map(|text| Exact::of(&Value::from(&**text)).unwrap());
            let [big_left, big_right] = terms.each_ref().map(|text| text.parse::<BigDecimal>().unwrap());
            assert_eq!(left, Exact::from_big(&big_left), "{terms:?}");
            let decimals = big_left.fractional_digit_count().max(big_right.fractional_digit_count());
            let sum = Exact::from_big(&(big_left + big_right).with_scale(decimals));
            assert_eq!(left.plus(&right).unwrap(), sum, "{terms:?}");
        }
    }
}
