use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use crate::Position;

/// A type that an option's text can be read as. The error says what was expected.
pub trait FromOption: Sized {
    fn from_option(text: &str) -> Result<Self, String>;
}

impl FromOption for String {
    fn from_option(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl FromOption for PathBuf {
    fn from_option(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl FromOption for bool {
    fn from_option(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{text:?} is not true or false")),
        }
    }
}

macro_rules! whole_numbers {
    ($($number:ty),*) => {$(
        impl FromOption for $number {
            fn from_option(text: &str) -> Result<Self, String> {
                let expected = |_| format!("{text:?} is not a whole number from {} to {}", Self::MIN, Self::MAX);
                text.trim().parse().map_err(expected)
            }
        }
    )*};
}
whole_numbers!(u16, u32, u64, usize, i64);

impl FromOption for NonZeroUsize {
    fn from_option(text: &str) -> Result<Self, String> {
        let number = text.trim().parse::<u32>().ok().and_then(|number| Self::new(number as usize));
        number.ok_or_else(|| format!("{text:?} is not a whole number from 1 to {}", u32::MAX))
    }
}

/// As it is displayed.
impl FromOption for Position {
    fn from_option(text: &str) -> Result<Self, String> {
        let position = || {
            let (topic, numbers) = text.trim().split_once('[')?;
            let (partition, offset) = numbers.split_once("]@")?;
            Some(Self { topic: topic.into(), partition: partition.parse().ok()?, offset: offset.parse().ok()? })
        };
        position().ok_or_else(|| format!("{text:?} is not a topic, partition and offset, such as orders.filter[3]@812"))
    }
}

/// `500ms`, `8s` or `1h30m`. A bare number is milliseconds, as in Spring.
impl FromOption for Duration {
    fn from_option(text: &str) -> Result<Self, String> {
        // Anything longer is a slip, and would overflow when added to an `Instant`.
        const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        let text = text.trim();
        let duration = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
        (duration.ok().filter(|duration| *duration <= LONGEST))
            .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 8s or 5m"))
    }
}

/// A number of bytes: `4096`, `500KB` or `4MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromOption for Size {
    fn from_option(text: &str) -> Result<Self, String> {
        let bytes = text.trim().parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
        bytes.map(Self).ok_or_else(|| format!("{text:?} is not a size such as 4096, 500KB or 4MiB"))
    }
}

impl FromOption for IpAddr {
    fn from_option(text: &str) -> Result<Self, String> {
        match text.trim() {
            "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
            address => address.parse().map_err(|_| format!("{text:?} is not an IP address such as 0.0.0.0")),
        }
    }
}

/// Items separated by commas. Blank items are left out.
impl<T: FromOption> FromOption for Vec<T> {
    fn from_option(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::from_option).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(Duration::from_option("30000"), Ok(Duration::from_secs(30)));
        assert_eq!(Duration::from_option(" 1m 30s "), Ok(Duration::from_secs(90)));
        assert_eq!(Size::from_option("4 MiB"), Ok(Size(4 << 20)));
        assert_eq!(Size::from_option("1mb"), Ok(Size(1_000_000)));
        assert_eq!(bool::from_option("TRUE\r"), Ok(true));
        assert_eq!(Vec::<u16>::from_option("1, 2,"), Ok(vec![1, 2]));
        assert_eq!(Position::from_option(" a.b[3]@812").unwrap().to_string(), "a.b[3]@812");
    }

    #[test]
    fn a_wrong_value_says_what_was_expected() {
        assert_eq!(u16::from_option("70000").unwrap_err(), "\"70000\" is not a whole number from 0 to 65535");
        assert!(Duration::from_option(&u64::MAX.to_string()).is_err());
        assert!(NonZeroUsize::from_option("0").is_err());
        assert!(["a", "a[3]", "a[]@1", "a[3]@x"].iter().all(|text| Position::from_option(text).is_err()));
    }
}
