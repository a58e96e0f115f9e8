//! From PostgreSQL's text for a value to its JSON, which is as [`Type`] describes it. No digit is lost.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Type;

/// PostgreSQL's limit for the dimensions of an array.
const MOST_DIMENSIONS: usize = 6;

/// The text must be written under [`output_settings`](super::output_settings). Any other becomes a string.
pub fn push_json(json: &mut Vec<u8>, its_type: &Type, text: Option<&[u8]>) {
    let Some(text) = text else { return json.extend_from_slice(b"null") };
    let start = json.len();
    if push_typed(json, its_type, text).is_none() {
        json.truncate(start);
        push_string(json, text);
    }
}

fn push_typed(json: &mut Vec<u8>, its_type: &Type, text: &[u8]) -> Option<()> {
    let is_number =
        || text.last().is_some_and(u8::is_ascii_digit) && text.iter().all(|c| b"0123456789-+.e".contains(c));
    match its_type {
        Type::Boolean => json.extend_from_slice(if text == b"t" { b"true" } else { b"false" }),
        Type::Integer { .. } | Type::Float { .. } | Type::Decimal { .. } if is_number() => json.extend_from_slice(text),
        Type::Decimal { scale: Some(scale), .. } => push_money(json, text, usize::try_from(*scale).ok()?)?,
        Type::Bytes => {
            push_string(json, BASE64_STANDARD.encode(hex::decode(text.strip_prefix(br"\x")?).ok()?).as_bytes())
        }
        Type::Date | Type::Timestamp { .. } => push_date_and_time(json, text)?,
        // PostgreSQL leaves out the minutes of an offset of whole hours.
        Type::TimeWithOffset if matches!(text, [.., b'+' | b'-', _, _]) => push_string(json, &[text, b":00"].concat()),
        Type::Array(element) => {
            // The bounds come first if they do not start at 1. JSON has no place for them.
            let mut rest = &text[text.iter().position(|byte| *byte == b'{')?..];
            push_array(json, element, &mut rest, 1).filter(|()| rest.is_empty())?;
        }
        _ => return None,
    }
    Some(())
}

fn push_string(json: &mut Vec<u8>, text: &[u8]) {
    // The server converts to UTF-8, and a vector takes whatever is written.
    let _ = match str::from_utf8(text) {
        Ok(text) => serde_json::to_writer(json, text),
        Err(_) => serde_json::to_writer(json, &String::from_utf8_lossy(text)),
    };
}

/// Such as `-$1,234.50` or `(1.234,50 €)`.
fn push_money(json: &mut Vec<u8>, text: &[u8], scale: usize) -> Option<()> {
    let digits: String = text.iter().filter(|byte| byte.is_ascii_digit()).map(|&digit| char::from(digit)).collect();
    let (whole, fraction) = digits.split_at(digits.len().checked_sub(scale + 1)? + 1);
    let sign = if text.iter().any(|byte| b"-(".contains(byte)) { "-" } else { "" };
    write!(json, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }).ok()
}

/// ISO 8601 counts 1 BC as the year 0, and gives a sign to a year that is not of four digits.
fn push_date_and_time(json: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let (text, is_bc) = text.strip_suffix(b" BC").map_or((text, false), |text| (text, true));
    let (text, zone) = text.strip_suffix(b"+00").map_or((text, ""), |text| (text, "Z"));
    let (year, rest) = text.split_at(text.iter().position(|byte| *byte == b'-').filter(|at| *at >= 4)?);
    if !text.iter().all(|byte| b"0123456789-: .".contains(byte)) {
        return None;
    }
    json.push(b'"');
    if is_bc || year.len() > 4 {
        let year: i64 = str::from_utf8(year).ok()?.parse().ok()?;
        let year = if is_bc { 1 - year } else { year };
        if year == 0 { write!(json, "0000") } else { write!(json, "{year:+05}") }.ok()?;
    } else {
        json.extend_from_slice(year);
    }
    json.extend(rest.iter().map(|&byte| if byte == b' ' { b'T' } else { byte }).chain(zone.bytes()).chain([b'"']));
    Some(())
}

fn push_array(json: &mut Vec<u8>, element: &Type, rest: &mut &[u8], dimension: usize) -> Option<()> {
    *rest = rest.strip_prefix(b"{").filter(|_| dimension <= MOST_DIMENSIONS)?;
    json.push(b'[');
    loop {
        match *rest.first()? {
            b'{' => push_array(json, element, rest, dimension + 1)?,
            b'}' => {
                rest.split_off_first();
                json.push(b']');
                return Some(());
            }
            b',' => json.extend(rest.split_off_first()),
            b'"' => {
                let mut text = Vec::new();
                rest.split_off_first();
                while let Some(&byte) = Some(rest.split_off_first()?).filter(|byte| **byte != b'"') {
                    text.push(if byte == b'\\' { *rest.split_off_first()? } else { byte });
                }
                push_json(json, element, Some(&text));
            }
            _ => {
                let text = rest.split_off(..rest.iter().position(|byte| b",}".contains(byte))?)?;
                push_json(json, element, Some(text).filter(|text| *text != b"NULL"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(its_type: &str, text: &[u8]) -> String {
        let mut json = Vec::new();
        push_json(&mut json, &its_type.parse().unwrap(), Some(text));
        String::from_utf8(json).unwrap()
    }

    #[test]
    fn a_value_keeps_its_meaning_and_its_digits() {
        for (its_type, text, expected) in [
            ("decimal", "-1.500", "-1.500"),
            ("decimal(10,2)", "NaN", r#""NaN""#),
            ("float64", "-Infinity", r#""-Infinity""#),
            ("float64", "1e+100", "1e+100"),
            ("decimal(19,2)", "-$1,234.50", "-1234.50"),
            ("decimal(19,2)", "(0,05 €)", "-0.05"),
            ("decimal(19,0)", "￥1,234", "1234"),
            ("bytes", r"\x00ff", r#""AP8=""#),
            ("timestamptz", "2025-06-01 10:00:00.5+00", r#""2025-06-01T10:00:00.5Z""#),
            ("timestamptz", "0044-03-15 10:00:00+00 BC", r#""-0043-03-15T10:00:00Z""#),
            ("date", "0001-01-01 BC", r#""0000-01-01""#),
            ("date", "12345-01-01", r#""+12345-01-01""#),
            ("date", "-infinity", r#""-infinity""#),
            ("timetz", "10:00:00-02", r#""10:00:00-02:00""#),
            ("json", r#"{"a": null}"#, r#""{\"a\": null}""#),
            ("text[]", r#"{a,NULL,"NULL","","b,\"}\\"}"#, r#"["a",null,"NULL","","b,\"}\\"]"#),
            ("boolean[]", "[0:1][1:1]={{t},{f}}", "[[true],[false]]"),
            ("bytes[]", r#"{"\\x01"}"#, r#"["AQ=="]"#),
            ("int32[]", "{}", "[]"),
        ] {
            assert_eq!(json(its_type, text.as_bytes()), expected);
        }
    }

    #[test]
    fn any_texts_come_back_from_an_array_and_no_bytes_cause_a_panic() {
        let (mut random, alphabet) = (fastrand::Rng::with_seed(1), "a1{},\"\\ -$éBCNUL".chars().collect::<Vec<_>>());
        for _ in 0..2000 {
            let mut text = || (0..random.usize(..6)).map(|_| random.choice(&alphabet).unwrap()).collect::<String>();
            let texts = [text(), text(), text()];
            let quoted = texts.each_ref().map(|text| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")));
            let array = json("text[]", format!("{{{}}}", quoted.join(",")).as_bytes());
            assert_eq!(serde_json::from_str::<[String; 3]>(&array).unwrap(), texts);
            for its_type in ["date", "bytes", "decimal(19,2)", "timetz", "date[]"] {
                assert!(!json(its_type, texts.concat().as_bytes()).is_empty());
            }
        }
    }
}
