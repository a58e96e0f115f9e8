//! Numbers as Java's Kafka serializers write them: big-endian, with no framing.

use bytes::Bytes;
use leat_core::options::FromOption;
use leat_core::{Message, PayloadType, Rejection};
use leat_expr::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Long,
    Int,
    Double,
}

impl FromOption for Format {
    fn from_option(text: &str) -> Result<Self, String> {
        [Self::Long, Self::Int, Self::Double]
            .into_iter()
            .find(|format| format.name() == text)
            .ok_or_else(|| "no such format".to_owned())
    }
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Long => "long",
            Self::Int => "int",
            Self::Double => "double",
        }
    }

    pub fn decode(self, message: &mut Message) -> Result<(), Rejection> {
        let Some(bytes) = message.record.value.as_deref() else { return Ok(()) };
        let decoded = match self {
            Self::Long => bytes.try_into().map(|bytes| (Value::Long(i64::from_be_bytes(bytes)), PayloadType::Long)),
            Self::Int => bytes.try_into().map(|bytes| (Value::Int(i32::from_be_bytes(bytes)), PayloadType::Int)),
            Self::Double => {
                bytes.try_into().map(|bytes| (Value::Double(f64::from_be_bytes(bytes)), PayloadType::Double))
            }
        };
        let (number, payload_type) = decoded.map_err(|_| {
            let size = if self == Self::Int { 4 } else { 8 };
            Rejection::new(format!(
                "--input-format={} needs a value of {size} bytes, and this has {}",
                self.name(),
                bytes.len()
            ))
        })?;
        message.record.value = Some(number.to_text().into_owned().into());
        message.payload_type = payload_type;
        Ok(())
    }

    pub fn encode(self, value: &[u8]) -> Result<Bytes, Rejection> {
        let text = String::from_utf8_lossy(value);
        let text = text.trim();
        let encoded = match self {
            Self::Long => text.parse().ok().map(|number: i64| number.to_be_bytes().to_vec()),
            Self::Int => text.parse().ok().map(|number: i32| number.to_be_bytes().to_vec()),
            Self::Double => text.parse().ok().map(|number: f64| number.to_be_bytes().to_vec()),
        };
        let misfit = || {
            Rejection::new(format!("--output-format={0} needs a number that fits a {0}, not {text:.40}", self.name()))
        };
        encoded.map(Bytes::from).ok_or_else(misfit)
    }
}

#[cfg(test)]
mod tests {
    use leat_core::Record;

    use super::*;

    #[test]
    fn any_number_keeps_its_bits_through_an_app() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let bits = random.u64(..).to_be_bytes();
            for (format, bytes) in [(Format::Long, &bits[..]), (Format::Int, &bits[..4]), (Format::Double, &bits[..])] {
                if format != Format::Double || !f64::from_be_bytes(bits).is_nan() {
                    let mut message = Message::from(Record::of(bytes.to_vec()));
                    format.decode(&mut message).unwrap();
                    assert_eq!(format.encode(&message.record.value.unwrap()).unwrap(), bytes);
                }
            }
        }
    }

    #[test]
    fn a_number_that_does_not_fit_is_rejected() {
        assert!(Format::Int.encode(b"2147483648").is_err());
        assert!(Format::Long.encode(b"1.5").is_err());
        assert!(Format::Long.decode(&mut Record::of("9").into()).unwrap_err().reason.contains("8 bytes"));
    }
}
