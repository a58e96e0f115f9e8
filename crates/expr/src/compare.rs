//! Java's `equals`, `hashCode` and ordering.

use std::cmp::Ordering;
use std::collections::HashMap;

use crate::error::{Result, fail};
use crate::number::Number;
use crate::object::Object;
use crate::time::Unit;
use crate::value::deeper;
use crate::{Value, decimal};

impl Value<'_> {
    /// Java's `hashCode`, but of their content for bytes.
    pub fn java_hash(&self) -> i32 {
        self.hash_at(0).unwrap_or_else(|_| hash_text(&self.to_text()))
    }

    fn hash_at(&self, depth: usize) -> Result<i32> {
        let halves = |bits: u64| (bits ^ (bits >> 32)) as i32;
        let entry = |(key, value): &(Value, Value)| Ok(key.hash_at(deeper(depth)?)? ^ value.hash_at(depth + 1)?);
        if let Some(items) = self.items()? {
            return items.iter().try_fold(1, |hash, item| Ok(mix(hash, item.hash_at(deeper(depth)?)?)));
        } else if let Some(pairs) = self.pairs()? {
            return pairs.iter().try_fold(0, |sum: i32, pair| Ok(sum.wrapping_add(entry(pair)?)));
        }
        Ok(match (self, Number::of(self)) {
            (_, Some(Number::Int(number))) => number,
            (_, Some(Number::Long(number))) => halves(number as u64),
            (_, Some(Number::Big(number))) => {
                let words = [96, 64, 32, 0].map(|shift| (number.unsigned_abs() >> shift) as i32);
                words.into_iter().fold(0, mix).wrapping_mul(number.signum() as i32)
            }
            (_, Some(Number::Float(number))) => number.to_bits() as i32,
            (_, Some(Number::Double(number))) => halves(number.to_bits()),
            (Self::Null, _) => 0,
            (Self::Bool(true), _) => 1231,
            (Self::Bool(false), _) => 1237,
            (Self::Bytes(bytes), _) => bytes.iter().map(|byte| (*byte as i8).into()).fold(1, mix),
            (Self::Entry(pair), _) => entry(pair)?,
            (Self::Object(object), _) if let Object::Uuid(uuid) = **object => {
                halves(uuid.as_u64_pair().0 ^ uuid.as_u64_pair().1)
            }
            _ => hash_text(&self.to_text()),
        })
    }
}

fn mix(hash: i32, next: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

fn hash_text(text: &str) -> i32 {
    text.encode_utf16().map(i32::from).fold(0, mix)
}

/// The operator `==`, for which numbers of different types can be equal, and so can a `StringBuilder` and a string.
pub fn are_equal(left: &Value, right: &Value) -> Result<bool> {
    if Number::of(left).is_some() && Number::of(right).is_some() {
        return Ok(order(left, right)? == Some(Ordering::Equal));
    }
    match (characters(left), characters(right)) {
        (Some(left), Some(right)) => Ok(left == right),
        _ => equals(left, right),
    }
}

pub fn characters<'v>(value: &'v Value) -> Option<&'v str> {
    match (value, value.as_object()) {
        (Value::Text(text), _) => Some(text),
        (_, Some(Object::Builder(text))) => Some(text),
        _ => None,
    }
}

/// The method `equals`, for which the types have to be the same.
pub fn equals(left: &Value, right: &Value) -> Result<bool> {
    equals_at(left, right, 0)
}

fn equals_at(left: &Value, right: &Value, depth: usize) -> Result<bool> {
    let inner = |left, right| equals_at(left, right, deeper(depth)?);
    if let (Value::Text(left), Value::Text(right)) = (left, right) {
        return Ok(left == right);
    } else if left.type_name() != right.type_name() {
        return Ok(false);
    } else if let (Some(left), Some(right)) = (left.as_decimal(), right.as_decimal()) {
        return Ok(left.scale() == right.scale() && left.compare(right).is_eq());
    } else if let (Some(Object::Date(left)), Some(Object::Date(right))) = (left.as_object(), right.as_object()) {
        return Ok(left.nanos() == right.nanos());
    } else if let (Some(left), Some(right)) = (Number::of(left), Number::of(right)) {
        return Ok(total_order(left, right).is_eq());
    } else if let (Some(left), Some(right)) = (left.items()?, right.items()?) {
        let same = |(left, right)| equals_at(left, right, deeper(depth)?);
        return Ok(left.len() == right.len() && all(left.iter().zip(right.iter()).map(same))?);
    } else if let (Some(left), Some(right)) = (left.pairs()?, right.pairs()?) {
        let by_key: HashMap<_, _> =
            right.iter().map(|(key, value)| ((key.type_name(), key.to_text()), value)).collect();
        let is_shared = |(key, value): &(Value, Value)| match by_key.get(&(key.type_name(), key.to_text())) {
            Some(other) => equals_at(value, other, deeper(depth)?),
            None => Ok(false),
        };
        return Ok(left.len() == right.len() && all(left.iter().map(is_shared))?);
    }
    Ok(match (left, right) {
        (Value::Bytes(left), Value::Bytes(right)) => left == right,
        (Value::Entry(left), Value::Entry(right)) => inner(&left.0, &right.0)? && inner(&left.1, &right.1)?,
        _ => left.to_text() == right.to_text(),
    })
}

fn all(mut results: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    results.find(|result| *result != Ok(true)).unwrap_or(Ok(true))
}

/// Java's `compareTo` for numbers: NaN is the greatest, and -0.0 is less than 0.0.
pub fn total_order(left: Number, right: Number) -> Ordering {
    let canonical = |number: Number| Some(number.to_f64()).filter(|real| !real.is_nan()).unwrap_or(f64::NAN.abs());
    match (left.whole(), right.whole()) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => canonical(left).total_cmp(&canonical(right)),
    }
}

/// The order for `<` and its kin, in which null is the least of all. `None` if either is NaN.
pub fn order(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    if let Some((left, right)) = decimal::operands(left, right)? {
        return Ok(Some(left.compare(&right)));
    } else if let (Some(left), Some(right)) = (Number::of(left), Number::of(right)) {
        return Ok(left.compare(right));
    } else if let (Some(left), Some(right)) = (characters(left), characters(right)) {
        return Ok(Some(left.encode_utf16().cmp(right.encode_utf16())));
    }
    match (left.as_object(), right.as_object()) {
        (Some(Object::Moment(left)), Some(Object::Moment(right)))
        | (Some(Object::Date(left)), Some(Object::Date(right))) => {
            return Ok(Some(0.cmp(&left.until(right, Unit::Nanos(1))?)));
        }
        (Some(Object::Duration(left)), Some(Object::Duration(right))) => return Ok(Some(left.cmp(right))),
        _ => {}
    }
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Ok(Some(right.is_null().cmp(&left.is_null()))),
        (Value::Bool(left), Value::Bool(right)) => Ok(Some(left.cmp(right))),
        _ => fail!("cannot compare {} with {}{}", left.describe(), right.describe(), conversion_hint(left, right)),
    }
}

/// The fix for the commonest slip: text where a number is meant.
pub fn conversion_hint(left: &Value, right: &Value) -> &'static str {
    let is_slip = |text: &Value, number: &Value| matches!(text, Value::Text(_)) && Number::of(number).is_some();
    if is_slip(left, right) || is_slip(right, left) {
        "; make the text a number with #decimal(…), T(Long).parseLong(…) or T(Double).parseDouble(…)"
    } else {
        ""
    }
}
