//! Java's `BigDecimal`: whole units, and how many of their digits stand after the point.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, Zero};

use crate::error::{Result, excerpt, fail};
use crate::limits::DECIMAL_DIGITS;
use crate::number::{Arithmetic, Number};
use crate::object::Object;
use crate::{EvalError, Value, json};

/// The library's own arithmetic drops and adds zeros at the end, where Java's keeps the scale: 1.50 × 1.0 is 1.500.
#[derive(Clone, Debug)]
pub struct Decimal {
    units: BigInt,
    scale: i64,
    /// Set by `#decimal`. Without it `/` rounds as Spring's does, for which 10 / 4 is 2.
    pub divides_exactly: bool,
}

/// The constants of `RoundingMode`, in the order of the numbers that older Java used for them.
pub const ROUNDINGS: [&str; 8] = ["UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "UNNECESSARY"];

impl Decimal {
    /// A number, or text that is one. A double counts as the shortest decimal that stands for it.
    pub fn of(value: &Value) -> Result<Self> {
        if let Some(decimal) = value.as_decimal() {
            return Ok(decimal.clone());
        } else if !matches!(value, Value::Text(_)) && Number::of(value).is_none() {
            return fail!("expected a number, found {}", value.describe());
        }
        let text = value.to_text();
        let text = json::trim(&text);
        let is_number = text.len() <= 2 * DECIMAL_DIGITS && leat_core::Decimal::parse(text).is_some();
        match is_number.then(|| text.parse::<BigDecimal>().ok()).flatten().map(BigDecimal::into_bigint_and_exponent) {
            Some((units, scale)) => Self::ZERO.with(units, scale),
            None => fail!("{} is not a decimal number such as 1234.50", excerpt(text)),
        }
    }

    const ZERO: Self = Self { units: BigInt::ZERO, scale: 0, divides_exactly: false };

    /// Another value that divides as this one does.
    fn with(&self, units: BigInt, scale: i64) -> Result<Self> {
        let digits = (units.bits() as f64 * std::f64::consts::LOG10_2) as u64;
        if digits.max(scale.unsigned_abs()) > DECIMAL_DIGITS as u64 {
            return Err(too_long());
        }
        Ok(Self { units, scale, divides_exactly: self.divides_exactly })
    }

    pub fn scale(&self) -> i64 {
        self.scale
    }

    pub fn precision(&self) -> usize {
        self.units.magnitude().to_string().len()
    }

    /// About how many digits it prints as, without printing it.
    pub fn length(&self) -> usize {
        (self.units.bits() / 3 + self.scale.unsigned_abs()) as usize
    }

    pub fn signum(&self) -> i32 {
        self.units.cmp(&BigInt::ZERO) as i32
    }

    pub fn negate(&self) -> Self {
        Self { units: -&self.units, ..*self }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let (left, right, _) = self.aligned(other);
        left.cmp(&right)
    }

    /// The nearest of the other types. A whole number stays exact.
    pub fn to_number(&self) -> Number {
        let text = self.to_plain();
        text.parse().map(Number::from_whole).unwrap_or_else(|_| Number::Double(text.parse().unwrap_or(f64::NAN)))
    }

    pub fn apply(&self, operator: Arithmetic, other: &Self) -> Result<Self> {
        let like = Self { divides_exactly: self.divides_exactly || other.divides_exactly, ..Self::ZERO };
        let (left, right, scale) = self.aligned(other);
        let result = match operator {
            Arithmetic::Add => like.with(left + right, scale),
            Arithmetic::Subtract => like.with(left - right, scale),
            Arithmetic::Multiply => like.with(&self.units * &other.units, self.scale + other.scale),
            Arithmetic::Divide if like.divides_exactly => self.divide_exactly(other),
            Arithmetic::Divide => self.divide(other, scale, "HALF_EVEN"),
            Arithmetic::Remainder if right.is_zero() => fail!("division by zero"),
            Arithmetic::Remainder => {
                let quotient = like.with(left / right, 0)?.with_fewest_digits(self.scale - other.scale)?;
                self.apply(Arithmetic::Subtract, &quotient.apply(Arithmetic::Multiply, other)?)
            }
            Arithmetic::Power => match other.to_number().whole().map(u32::try_from) {
                Some(Ok(exponent)) if self.precision().saturating_mul(exponent as usize) <= 4 * DECIMAL_DIGITS => {
                    like.with(self.units.pow(exponent), self.scale * i64::from(exponent))
                }
                Some(Ok(_)) => Err(too_long()),
                _ => fail!("the power of a decimal must be a whole number that is not negative"),
            },
        };
        result.map(|result| Self { divides_exactly: like.divides_exactly, ..result })
    }

    pub fn divide(&self, divisor: &Self, scale: i64, rounding: &str) -> Result<Self> {
        if divisor.units.is_zero() {
            return fail!("division by zero");
        } else if scale.unsigned_abs() > 8 * DECIMAL_DIGITS as u64 {
            return Err(too_long());
        }
        let places = scale - self.scale + divisor.scale;
        let (left, right) = (shift(&self.units, places), shift(&divisor.units, -places));
        let (quotient, remainder) = (&left / &right, &left % &right);
        let is_negative = left.is_negative() != right.is_negative();
        let half = (remainder.magnitude() * 2_u8).cmp(right.magnitude());
        let rounds_away = match rounding {
            _ if remainder.is_zero() => false,
            "UP" => true,
            "DOWN" => false,
            "CEILING" => !is_negative,
            "FLOOR" => is_negative,
            "HALF_UP" => half.is_ge(),
            "HALF_DOWN" => half.is_gt(),
            "HALF_EVEN" => half.is_gt() || half.is_eq() && quotient.bit(0),
            _ => return fail!("the result needs rounding; say how, as in setScale(2, 'HALF_UP')"),
        };
        self.with(quotient + i8::from(rounds_away) * if is_negative { -1 } else { 1 }, scale)
    }

    pub fn divide_exactly(&self, divisor: &Self) -> Result<Self> {
        if divisor.units.is_zero() {
            return fail!("division by zero");
        }
        // A quotient that ends needs a place for each factor of 2 or 5 in the divisor, which has more bits than those.
        let (preferred, places) = (self.scale - divisor.scale, divisor.units.bits() as i64);
        let left = shift(&self.units, places);
        if !(&left % &divisor.units).is_zero() {
            return fail!("the quotient has no end; say how to round it, as in x.divide(y, 2, 'HALF_UP')");
        }
        Self { units: left / &divisor.units, scale: preferred + places, ..*self }.with_fewest_digits(preferred)
    }

    pub fn with_scale(&self, scale: i64, rounding: &str) -> Result<Self> {
        self.divide(&Self { units: 1.into(), ..Self::ZERO }, scale, rounding)
    }

    /// The same value, with a scale as near to `least` as it can have without going below.
    pub fn with_fewest_digits(&self, least: i64) -> Result<Self> {
        let (mut units, mut scale) = (shift(&self.units, least - self.scale), self.scale.max(least));
        while scale > least && (&units % 10_u8).is_zero() {
            (units, scale) = (units / 10_u8, scale - 1);
        }
        self.with(units, scale)
    }

    /// Times ten to the power of `places`.
    pub fn move_point(&self, places: i64) -> Result<Self> {
        let moved = self.with(self.units.clone(), self.scale - places)?;
        if places == 0 { Ok(moved) } else { moved.with_scale(moved.scale.max(0), "DOWN") }
    }

    /// With no exponent.
    pub fn to_plain(&self) -> String {
        let places = self.scale.max(0) as usize;
        let digits = format!("{:0>1$}", shift(&self.units, -self.scale).magnitude().to_string(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        [self.sign(), whole, if places > 0 { "." } else { "" }, fraction].concat()
    }

    fn sign(&self) -> &'static str {
        if self.units.is_negative() { "-" } else { "" }
    }

    /// The units of both at the greater of their scales, and that scale.
    fn aligned(&self, other: &Self) -> (BigInt, BigInt, i64) {
        let scale = self.scale.max(other.scale);
        (shift(&self.units, scale - self.scale), shift(&other.units, scale - other.scale), scale)
    }
}

/// With this many more zeros, if that is any.
fn shift(units: &BigInt, places: i64) -> BigInt {
    units * BigInt::from(10).pow(u32::try_from(places).unwrap_or(0))
}

fn too_long() -> EvalError {
    EvalError::new(format!("a decimal has at most {DECIMAL_DIGITS} digits"))
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exponent = self.precision() as i64 - 1 - self.scale;
        // Nobody wants money as 1E+2, which is what Java makes of 100 / 1.0 or of 100.00 without its zeros.
        if self.divides_exactly || self.scale >= 0 && exponent >= -6 {
            return f.write_str(&self.to_plain());
        }
        let digits = self.units.magnitude().to_string();
        let (first, rest) = digits.split_at(1);
        write!(f, "{}{first}{}{rest}E{exponent:+}", self.sign(), if rest.is_empty() { "" } else { "." })
    }
}

impl From<Decimal> for Value<'_> {
    fn from(decimal: Decimal) -> Self {
        Object::Decimal(decimal).into()
    }
}

impl Value<'_> {
    pub(crate) fn as_decimal(&self) -> Option<&Decimal> {
        if let Some(Object::Decimal(decimal)) = self.as_object() { Some(decimal) } else { None }
    }
}

/// Both as decimals, if one is a decimal and the other any number.
pub fn operands(left: &Value, right: &Value) -> Result<Option<(Decimal, Decimal)>> {
    let goes_with = |decimal: &Value, other: &Value| decimal.as_decimal().is_some() && Number::of(other).is_some();
    if goes_with(left, right) || goes_with(right, left) {
        return Ok(Some((Decimal::of(left)?, Decimal::of(right)?)));
    }
    Ok(None)
}
