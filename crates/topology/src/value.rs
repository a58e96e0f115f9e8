//! Option values, by Data Flow's quoting rules. Definitions in use depend on every quirk here.

/// Reads the value at the start of `text`, and returns it with its length as written.
/// `None` means that it starts with a quote that never closes.
pub(crate) fn read(text: &str) -> Option<(String, usize)> {
    let opening = text.chars().next().filter(|&c| is_quote(c));
    let mut is_inside = opening.is_some();
    let mut closings = 0;
    let mut chars = text.char_indices().skip(usize::from(is_inside)).peekable();
    let mut length = text.len();
    while let Some((at, c)) = chars.next() {
        if !is_inside && ends_value(c) {
            length = at;
            break;
        }
        let toggles = opening.map_or(is_quote(c), |opening| c == opening);
        let is_doubled = opening == Some('\'') && c == '\'' && chars.next_if(|&(_, next)| next == '\'').is_some();
        if toggles && !is_doubled {
            is_inside = !is_inside;
            closings += usize::from(!is_inside);
        }
    }
    let written = &text[..length];
    let value = match opening {
        Some(_) if closings == 0 => return None,
        Some(quote) if closings == 1 && written.ends_with(quote) => {
            written[1..length - 1].replace(&format!("{quote}{quote}"), &quote.to_string())
        }
        _ => written.to_owned(),
    };
    Some((value, length))
}

/// Like [`quote`], but with no quotes where none are needed.
pub(crate) fn write(value: &str) -> String {
    let is_plain = !value.is_empty() && !value.contains(|c| is_quote(c) || ends_value(c));
    if is_plain { value.to_owned() } else { quote(value) }
}

/// Writes a value so that a definition gives it back.
pub fn quote(value: &str) -> String {
    if value.contains('\'') && !value.contains('"') {
        format!("\"{value}\"")
    } else {
        format!("'{}'", value.replace('\'', "''"))
    }
}

pub(crate) fn is_quote(c: char) -> bool {
    matches!(c, '\'' | '"')
}

fn ends_value(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n' | '|' | ';' | '>')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outer_quotes_go_only_when_they_enclose_the_whole_value() {
        for (written, value) in [
            ("payload.split('; ') | log", "payload.split('; ')"),
            ("'go'+payload>:out", "'go'+payload"),
            ("'x'+'y'", "'x'+'y'"),
            ("'go'", "go"),
            ("'''go'''", "'go'"),
            ("\"'go'\"", "'go'"),
            ("'n == ''go''' --next=1", "n == 'go'"),
            ("\"x\"\"y\"", "\"x\"\"y\""),
            ("''", ""),
            ("\"\"", ""),
            ("it's | log", "it's | log"),
            (r"a\ b", r"a\"),
        ] {
            assert_eq!(read(written).unwrap().0, value, "{written}");
        }
        assert_eq!(read("'open | log"), None);
    }

    #[test]
    fn any_quoted_value_reads_back() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let length = random.usize(..8);
            let value: String =
                (0..length).filter_map(|_| random.choice("'\"|> ;\\é\na".chars().collect::<Vec<_>>())).collect();
            let quoted = write(&value);
            assert_eq!(read(&format!("{quoted} | log")), Some((value, quoted.len())), "{quoted}");
        }
    }
}
