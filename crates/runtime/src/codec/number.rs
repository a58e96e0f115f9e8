//! Numbers as Java's Kafka serializers write them: big-endian, with no framing.

use bytes::Bytes;
use leat_core::{Message, PayloadType, RecordError, Rejection};
use leat_expr::Value;

use super::Format;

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
}

impl Format for NumberFormat {
    fn decode(&self, message: &mut Message) -> Result<(), RecordError> {
        let bytes = message.record.value.as_deref().unwrap_or_default();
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
        message.record.value = Some(number.to_text().into_owned().into());
        message.payload_type = payload_type;
        Ok(())
    }

    fn encode(&self, value: &[u8]) -> Result<Bytes, RecordError> {
        let text = String::from_utf8_lossy(value);
        let text = text.trim();
        let encoded = match self.number {
            Number::Long => text.parse().ok().map(|number: i64| number.to_be_bytes().to_vec()),
            Number::Int => text.parse().ok().map(|number: i32| number.to_be_bytes().to_vec()),
            Number::Double => text.parse().ok().map(|number: f64| number.to_be_bytes().to_vec()),
        };
        let (option, name) = (self.option, self.name());
        let misfit = || Rejection::new(format!("--{option}={name} needs a number that fits a {name}, not {text:.40}"));
        Ok(encoded.map(Bytes::from).ok_or_else(misfit)?)
    }
}

#[cfg(test)]
mod tests {
    use leat_core::Record;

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
                    let mut message = Message::from(Record::of(bytes.to_vec()));
                    format.decode(&mut message).unwrap();
                    assert_eq!(format.encode(&message.record.value.unwrap()).unwrap(), bytes);
                }
            }
        }
    }

    #[test]
    fn a_number_that_does_not_fit_is_rejected() {
        assert!(format("int").encode(b"2147483648").is_err());
        assert!(format("long").encode(b"1.5").is_err());
        assert!(format("long").decode(&mut Record::of("9").into()).unwrap_err().to_string().contains("8 bytes"));
    }
}
