/// A number as it was written, judged by its digits. Sinks use it to tell whether a type would change a value.
pub struct Decimal<'a> {
    text: &'a str,
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
}

impl<'a> Decimal<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_ascii();
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = if rest.is_empty() { None } else { Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?) };
        (whole.len() + fraction.len() > 0).then_some(Self { text, whole, fraction, exponent })
    }

    pub fn has_exponent(&self) -> bool {
        self.exponent.is_some()
    }

    /// A number fits if the nearest float, printed to as many digits, is that number again.
    pub fn fits_float(&self, is_single: bool) -> bool {
        const MOST_DIGITS: usize = 40;
        let (text, (count, _)) = (self.text, self.extent());
        let always_kept = if is_single { f32::DIGITS } else { f64::DIGITS } as usize;
        if count == 0 || (count <= always_kept && !self.has_exponent() && text.len() < 30) {
            return true;
        }
        let places = count.min(MOST_DIGITS) - 1;
        let printed = if is_single {
            text.parse::<f32>().map(|float| [format!("{float:e}"), format!("{float:.places$e}")])
        } else {
            text.parse::<f64>().map(|float| [format!("{float:e}"), format!("{float:.places$e}")])
        };
        let is_same = |other: Decimal<'_>| other.extent() == self.extent() && other.digits().eq(self.digits());
        printed.iter().flatten().any(|text| Decimal::parse(text).is_some_and(is_same))
    }

    /// The same value with no zero to spare.
    pub fn scientific(&self) -> String {
        match self.extent() {
            (0, _) => "0e0".into(),
            (_, point) => format!("{}0.{}e{point}", self.sign(), self.digits().collect::<String>()),
        }
    }

    pub fn sign(&self) -> &'static str {
        if self.text.starts_with('-') { "-" } else { "" }
    }

    fn all_digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// From the first digit that is not zero to the last.
    pub fn digits(&self) -> impl Iterator<Item = char> {
        self.all_digits().skip_while(|&digit| digit == b'0').take(self.extent().0).map(char::from)
    }

    /// How many [digits](Self::digits) there are, and how far after their start the point stands.
    pub fn extent(&self) -> (usize, i64) {
        let Some(leading) = self.all_digits().position(|digit| digit != b'0') else { return (0, 0) };
        let trailing = self.all_digits().rev().take_while(|&digit| digit == b'0').count();
        let point = self.whole.len() as i64 - leading as i64 + i64::from(self.exponent.unwrap_or(0));
        (self.whole.len() + self.fraction.len() - leading - trailing, point)
    }

    /// The decimal places that it needs: 2 for 0.250, and -2 for 300.
    pub fn scale(&self) -> i64 {
        match self.extent() {
            (0, _) => i64::MIN,
            (count, point) => count as i64 - point,
        }
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// What a sink does with a time that has more digits of a second than it can store. `--round-times` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fraction {
    Refuse,
    Round,
}
