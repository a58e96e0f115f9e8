//! Java's `String.format`, for `%s`, `%d`, `%f`, `%x`, `%b`, `%n` and `%%`.

use std::sync::LazyLock;

use regex::Regex;

use super::text::length;
use crate::Value;
use crate::error::{Result, excerpt, fail};
use crate::number::Number;
use crate::value::check_size;

/// The argument's number, flags, width, precision and conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%(?:([1-9][0-9]{0,3})\$)?([-+0,]*)([0-9]{0,6})(?:\.([0-9]{1,6}))?((?s:.)?)").expect("it is valid")
});

/// Refuses a template with a specifier that no argument could fit.
pub fn check(template: &str) -> Result<()> {
    let is_known = |conversion: &str| conversion.len() == 1 && "sSdfxXbBn%".contains(conversion);
    match SPECIFIER.captures_iter(template).find(|found| !is_known(&found[5])) {
        Some(found) => fail!("{} is not supported; there are %s, %d, %f, %x, %b, %n and %%", excerpt(&found[0])),
        None => Ok(()),
    }
}

pub fn format(template: &str, arguments: &[Value]) -> Result<String> {
    check(template)?;
    let (mut out, mut copied, mut in_order) = (String::new(), 0, arguments.iter());
    for found in SPECIFIER.captures_iter(template) {
        let part = |group| found.get(group).map_or("", |part| part.as_str());
        let whole = found.get_match();
        out.push_str(&template[copied..whole.start()]);
        copied = whole.end();
        let specifier = Specifier {
            flags: part(2),
            width: part(3).parse().unwrap_or(0),
            precision: part(4).parse().ok(),
            conversion: part(5),
        };
        let argument = match (specifier.conversion, part(1).parse::<usize>()) {
            ("%" | "n", _) => Some(&Value::Null),
            (_, Ok(number)) => arguments.get(number - 1),
            (_, Err(_)) => in_order.next(),
        };
        let Some(argument) = argument else { return fail!("{} has no argument", excerpt(whole.as_str())) };
        let Some(text) = specifier.convert(argument) else {
            return fail!("{} is not supported for {}", excerpt(whole.as_str()), argument.describe());
        };
        specifier.pad(&text, &mut out);
        check_size(out.len())?;
    }
    Ok(out + &template[copied..])
}

struct Specifier<'t> {
    flags: &'t str,
    width: usize,
    precision: Option<usize>,
    conversion: &'t str,
}

impl Specifier<'_> {
    fn convert(&self, value: &Value) -> Option<String> {
        let text = match (&*self.conversion.to_ascii_lowercase(), Number::of(value)) {
            ("%", _) => "%".to_owned(),
            ("n", _) => "\n".to_owned(),
            ("b", _) => (!matches!(value, Value::Null | Value::Bool(false))).to_string(),
            ("s", _) => value.to_text().chars().take(self.precision.unwrap_or(usize::MAX)).collect(),
            ("d" | "f" | "x", _) if value.is_null() => "null".to_owned(),
            ("d", Some(number)) => self.signed(number.whole()? < 0, &number.whole()?.unsigned_abs().to_string()),
            ("x", Some(Number::Int(number))) => format!("{number:x}"),
            ("x", Some(Number::Long(number))) => format!("{number:x}"),
            ("f", Some(number)) if !number.to_f64().is_finite() => {
                let sign = if number.to_f64() > 0.0 && self.flags.contains('+') { "+" } else { "" };
                format!("{sign}{}", Value::Double(number.to_f64()).to_text())
            }
            ("f", Some(number)) => {
                let real = number.to_f64();
                let digits = match (value.as_decimal(), number.whole()) {
                    (Some(decimal), _) => decimal.to_plain().replace('-', ""),
                    (_, Some(whole)) => whole.unsigned_abs().to_string(),
                    _ => real.abs().to_string(),
                };
                self.signed(real.is_sign_negative(), &round_half_up(&digits, self.precision.unwrap_or(6)))
            }
            _ => return None,
        };
        Some(if matches!(self.conversion, "S" | "X" | "B") { text.to_uppercase() } else { text })
    }

    fn signed(&self, is_negative: bool, digits: &str) -> String {
        let mut text = String::from(if is_negative {
            "-"
        } else if self.flags.contains('+') {
            "+"
        } else {
            ""
        });
        let point = digits.find('.').unwrap_or(digits.len());
        for (at, digit) in digits.char_indices() {
            if self.flags.contains(',') && (1..point).contains(&at) && (point - at).is_multiple_of(3) {
                text.push(',');
            }
            text.push(digit);
        }
        text
    }

    fn pad(&self, text: &str, out: &mut String) {
        let missing = self.width.saturating_sub(length(text));
        if self.flags.contains('-') {
            out.extend([text, &" ".repeat(missing)]);
        } else if self.flags.contains('0')
            && !matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity" | "null")
        {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            out.extend([sign, &"0".repeat(missing), digits]);
        } else {
            out.extend([&" ".repeat(missing), text]);
        }
    }
}

/// Java rounds the digits that a double prints as, not its exact value: 1.005 becomes 1.01.
fn round_half_up(decimal: &str, places: usize) -> String {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let mut digits: Vec<u8> =
        whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(places)).collect();
    if fraction.as_bytes().get(places).is_some_and(|next| *next >= b'5') {
        let nines = digits.iter().rposition(|digit| *digit != b'9').map_or(0, |last| last + 1);
        digits[nines..].fill(b'0');
        match nines {
            0 => digits.insert(0, b'1'),
            _ => digits[nines - 1] += 1,
        }
    }
    if places > 0 {
        digits.insert(digits.len() - places, b'.');
    }
    digits.into_iter().map(char::from).collect()
}
