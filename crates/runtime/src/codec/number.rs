//! Numbers as Java's Kafka serializers write them: big-endian, with no framing.

use bytes::Bytes;
use leat_core::{PayloadType, Rejection};
use leat_expr::Value;

#[derive(Clone, Copy)]
pub(crate) struct NumberFormat {
    number: Number,
    /// The option that chose it, which its errors name.
    option: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Long,
    Int,
    Double,
}

impl NumberFormat {
    pub fn named(name: &str, option: &'static str) -> Option<Self> {
        let all = [Number::Long, Number::Int, Number::Double].map(|number| Self { number, option });
        all.into_iter().find(|format| format.name() == name)
    }

    fn name(self) -> &'static str {
        match self.number {
            Number::Long => "long",
            Number::Int => "int",
            Number::Double => "double",
        }
    }

    /// The number's decimal text, and its type in expressions.
    pub fn decode(&self, bytes: &[u8]) -> Result<(Bytes, PayloadType), Rejection> {
        let decoded = match self.number {
            Number::Long => bytes.try_into().map(|bytes| (Value::Long(i64::from_be_bytes(bytes)), PayloadType::Long)),
            Number::Int => bytes.try_into().map(|bytes| (Value::Int(i32::from_be_bytes(bytes)), PayloadType::Int)),
            Number::Double => {
                bytes.try_into().map(|bytes| (Value::Double(f64::from_be_bytes(bytes)), PayloadType::Double))
            }
        };
        let (number, payload_type) = decoded.map_err(|_| {
            let (option, name, size) = (self.option, self.name(), if self.number == Number::Int { 4 } else { 8 });
            Rejection::new(format!("--{option}={name} needs a value of {size} bytes, and this has {}", bytes.len()))
        })?;
        Ok((number.to_text().into_owned().into(), payload_type))
    }

    pub fn encode(&self, value: &[u8]) -> Result<Bytes, Rejection> {
        let text = String::from_utf8_lossy(value);
        let text = text.trim();
        let encoded = match self.number {
            Number::Long => text.parse().ok().map(|number: i64| number.to_be_bytes().to_vec()),
            Number::Int => text.parse().ok().map(|number: i32| number.to_be_bytes().to_vec()),
            Number::Double => text.parse().ok().map(|number: f64| number.to_be_bytes().to_vec()),
        };
        let (option, name) = (self.option, self.name());
        let shown = || leat_core::secret::excerpt(text, 40);
        let misfit =
            || Rejection::new(format!("--{option}={name} needs a number that fits a {name}, not {:?}", shown()));
        encoded.map(Bytes::from).ok_or_else(misfit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(name: &str) -> NumberFormat {
        NumberFormat::named(name, "input-format").unwrap()
    }

    #[test]
    fn any_number_keeps_its_bits_through_an_app() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let bits = random.u64(..).to_be_bytes();
            for (format, bytes) in
                [(format("long"), &bits[..]), (format("int"), &bits[..4]), (format("double"), &bits[..])]
            {
                if format.number != Number::Double || !f64::from_be_bytes(bits).is_nan() {
                    assert_eq!(format.encode(&format.decode(bytes).unwrap().0).unwrap(), bytes);
                }
            }
        }
    }

    #[test]
    fn a_number_that_does_not_fit_is_rejected() {
        assert!(format("int").encode(b"2147483648").is_err());
        assert!(format("long").encode(b"1.5").is_err());
        assert!(format("long").decode(b"9").unwrap_err().to_string().contains("8 bytes"));
    }
}
