//! Text as editors save it.

/// The text of a file: UTF-8, or UTF-16 with a byte order mark, which is what Windows PowerShell writes.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let damaged = lines(&text).position(|line| is_malformed && line.contains(char::REPLACEMENT_CHARACTER));
    match damaged {
        Some(index) => Err(format!("line {} is not valid {}; save the file as UTF-8", index + 1, encoding.name())),
        None => Ok(text.into_owned()),
    }
}

/// The text of the file at `path`, with `\n` at the end of each line but the last. The error names the file.
pub fn read(path: &std::path::Path) -> Result<String, String> {
    let text = std::fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| decode(&bytes));
    let text = text.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(lines(&text).collect::<Vec<_>>().join("\n"))
}

/// As [`str::lines`], but a carriage return alone ends a line too, and a byte order mark is left out.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    crate::without_bom(text).lines().flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_gives_the_same_lines() {
        for end in ["\n", "\r\n", "\r", "\r\r\n"] {
            for text in ["a\n\nb\n", "\u{feff}a\n\nb"] {
                assert_eq!(lines(&text.replace('\n', end)).collect::<Vec<_>>(), ["a", "", "b"], "{end:?}");
            }
        }
    }

    #[test]
    fn utf16_is_read_and_a_line_in_a_legacy_encoding_is_named() {
        let utf16: Vec<u8> = "\u{feff}café".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16).unwrap(), "café");
        assert_eq!(decode(b"a\r\ncaf\xe9").unwrap_err(), "line 2 is not valid UTF-8; save the file as UTF-8");
    }
}
