//! Java's arithmetic, except that a whole number which overflows widens, and past 128 bits fails.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::Value;
use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i32),
    Long(i64),
    Big(i128),
    Float(f32),
    Double(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Number {
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Int(number) => Self::Int(*number),
            Value::Long(number) => Self::Long(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Double(number) => Self::Double(*number),
            Value::Digits(digits) => digits.parse().map(Self::Big).or(digits.parse().map(Self::Double)).ok()?,
            Value::Object(_) => value.as_decimal()?.to_number(),
            _ => return None,
        })
    }

    /// The narrowest type that holds it.
    pub fn from_whole(whole: i128) -> Self {
        i32::try_from(whole).map(Self::Int).or(i64::try_from(whole).map(Self::Long)).unwrap_or(Self::Big(whole))
    }

    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number.into()),
            Self::Long(number) => Some(number.into()),
            Self::Big(number) => Some(number),
            Self::Float(_) | Self::Double(_) => None,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(number) => number.into(),
            Self::Long(number) => number as f64,
            Self::Big(number) => number as f64,
            Self::Float(number) => number.into(),
            Self::Double(number) => number,
        }
    }

    /// The whole part, if it fits the type that is asked for.
    pub fn truncate<T: TryFrom<i128>>(self) -> Result<T> {
        let whole = self.whole().or(Some(self.to_f64()).filter(|real| real.is_finite()).map(|real| real as i128));
        match whole.map(T::try_from) {
            Some(Ok(fitting)) => Ok(fitting),
            _ => fail!("{:?} does not fit into {} bits", Value::from(self).to_text(), size_of::<T>() * 8),
        }
    }

    /// A whole result in the wider of two operands' types, or a wider one still if it needs that.
    pub fn whole_like(self, other: Self, result: i128) -> Self {
        match (Self::from_whole(result), self, other) {
            (Self::Int(_), Self::Int(_), Self::Int(_)) => Self::Int(result as i32),
            (Self::Int(narrow), ..) => Self::Long(narrow.into()),
            (wide, ..) => wide,
        }
    }

    /// A number as Java promotes it for an operation on `self` and `other`, of which one is not whole.
    pub fn real_like(self, other: Self, real: f64) -> Self {
        match (self, other) {
            (Self::Double(_), _) | (_, Self::Double(_)) => Self::Double(real),
            _ => Self::Float(real as f32),
        }
    }

    fn promote(self, other: Self) -> (f64, f64) {
        (self.real_like(other, self.to_f64()).to_f64(), self.real_like(other, other.to_f64()).to_f64())
    }

    /// `None` if either is NaN.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        if let (Some(left), Some(right)) = (self.whole(), other.whole()) {
            return Some(left.cmp(&right));
        }
        let (left, right) = self.promote(other);
        left.partial_cmp(&right)
    }

    /// Spring subtracts from zero, so `-0.0` is `0.0`.
    pub fn negate(self) -> Result<Self> {
        Self::Int(0).apply(Arithmetic::Subtract, self)
    }

    pub fn apply(self, operator: Arithmetic, other: Self) -> Result<Self> {
        if let (Some(left), Some(right)) = (self.whole(), other.whole()) {
            return Ok(self.whole_like(other, on_wholes(left, operator, right)?));
        }
        let (left, right) = self.promote(other);
        let result = match operator {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide => left / right,
            Arithmetic::Remainder => left % right,
            Arithmetic::Power => return Ok(Self::Double(left.powf(right))),
        };
        Ok(self.real_like(other, result))
    }
}

fn on_wholes(left: i128, operator: Arithmetic, right: i128) -> Result<i128> {
    let result = match operator {
        Arithmetic::Divide | Arithmetic::Remainder if right == 0 => return fail!("division by zero"),
        Arithmetic::Power if left == 0 && right < 0 => return fail!("division by zero"),
        Arithmetic::Add => left.checked_add(right),
        Arithmetic::Subtract => left.checked_sub(right),
        Arithmetic::Multiply => left.checked_mul(right),
        Arithmetic::Divide => left.checked_div(right),
        Arithmetic::Remainder => left.checked_rem(right),
        Arithmetic::Power if right < 0 => Some((left as f64).powf(right as f64) as i128),
        Arithmetic::Power => u32::try_from(right).ok().and_then(|exponent| left.checked_pow(exponent)),
    };
    result.map_or_else(|| fail!("the result does not fit into 128 bits"), Ok)
}

impl From<Number> for Value<'_> {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(number) => Self::Int(number),
            Number::Long(number) => Self::Long(number),
            Number::Big(number) => Self::Digits(number.to_string().into()),
            Number::Float(number) => Self::Float(number),
            Number::Double(number) => Self::Double(number),
        }
    }
}

/// The value of a valid JSON number. It keeps its text unless Java would print the very same.
pub fn from_json(digits: Cow<'_, str>) -> Value<'_> {
    match digits.parse::<i64>() {
        Ok(whole) => Number::from_whole(whole.into()).into(),
        Err(_) if prints_back(&digits) => digits.parse().map_or(Value::Digits(digits), Value::Double),
        Err(_) => Value::Digits(digits),
    }
}

/// Fifteen digits always survive a double, and Java uses no exponent from 0.001 up to ten million.
fn prints_back(digits: &str) -> bool {
    let Some((whole, fraction)) = digits.trim_start_matches('-').split_once('.') else { return false };
    let is_in_range = whole.len() <= 7 && !(whole == "0" && fraction.starts_with("000"));
    let is_shortest = fraction == "0" || !fraction.ends_with('0');
    is_in_range && is_shortest && whole.len() + fraction.len() <= 15 && !fraction.contains(['e', 'E'])
}
