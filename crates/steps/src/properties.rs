//! Java's properties format, in files and in options.

use java_properties::PropertiesIter;
use leat_core::options::FromOption;
use leat_core::text;

/// The names and values, in order.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut pairs, text) = (Vec::new(), prepare(text)?);
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|name, value| pairs.push((name, value))).map_err(|error| error.to_string())?;
    Ok(pairs)
}

/// Removes or refuses what Java would misread without a word, and what java-properties 2.0 gets wrong.
///
/// Every line gets a line end, as the library drops a last line that ends in a backslash.
fn prepare(text: &str) -> Result<String, String> {
    let (mut prepared, mut is_continued) = (String::new(), false);
    for (line, number) in text::lines(text).zip(1..) {
        if is_continued || !line.trim_start().starts_with(['#', '!']) {
            is_continued = prepare_line(line, &mut prepared).map_err(|cause| format!("line {number}: {cause}"))?;
        }
        prepared.push('\n');
    }
    Ok(prepared)
}

/// Returns whether the line goes on in the next.
fn prepare_line(mut line: &str, prepared: &mut String) -> Result<bool, &'static str> {
    while let Some((plain, escape)) = line.split_once('\\') {
        prepared.push_str(plain);
        let mut characters = escape.chars();
        match (characters.next(), surrogate_pair(escape)) {
            (None, _) => {
                prepared.push('\\');
                return Ok(true);
            }
            (_, Some((character, rest))) => {
                prepared.push(character);
                characters = rest.chars();
            }
            // Java drops the backslash, which turns the pattern `\d` into `d`.
            (Some(letter), _) if letter.is_alphanumeric() && !"tnrfu".contains(letter) => {
                return Err("a backslash would be dropped; write it as \\\\");
            }
            (Some(escaped), _) => prepared.extend(['\\', escaped]),
        }
        line = characters.as_str();
    }
    // Spaces at the end of a line cannot be seen, and Java would make them part of the value.
    prepared.push_str(line.trim_end_matches([' ', '\t']));
    Ok(false)
}

/// Java's tools write an emoji as two escapes, such as `\ud83d\ude00`. The library refuses each half.
fn surrogate_pair(escape: &str) -> Option<(char, &str)> {
    let (high, rest) = escape.strip_prefix('u')?.split_at_checked(4)?;
    let (low, rest) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
    let units = [u16::from_str_radix(high, 16).ok()?, u16::from_str_radix(low, 16).ok()?];
    let character = char::decode_utf16(units).next()?.ok()?;
    (character.len_utf16() == 2).then_some((character, rest))
}

/// An option that holds properties.
#[derive(Default)]
pub(crate) struct Lines(pub Vec<(String, String)>);

impl FromOption for Lines {
    /// Data Flow's shell turned `\n` into a line break, so definitions have it between lines. Inside the
    /// quotes of an expression it stays an escape.
    fn from_option(text: &str) -> Result<Self, String> {
        let stretches = text.split('\'').enumerate();
        let unescaped =
            stretches.map(|(index, stretch)| stretch.replace("\\n", if index % 2 == 0 { "\n" } else { "\\n" }));
        parse(&unescaped.collect::<Vec<_>>().join("'")).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        parse(text).unwrap().into_iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn spaces_at_the_end_of_a_line_count_only_if_escaped() {
        assert_eq!(read("a=1 \t\nb=2\\ \nc=3 \\\n  4  "), ["a=1", "b=2 ", "c=3 4"]);
    }

    #[test]
    fn a_last_line_that_ends_in_a_backslash_is_not_lost() {
        assert_eq!(read("a=1\nb=2\\"), ["a=1", "b=2"]);
    }

    #[test]
    fn a_backslash_that_would_be_dropped_is_refused_except_in_a_comment() {
        assert_eq!(parse("# C:\\dir\na=\\d+").unwrap_err(), r"line 2: a backslash would be dropped; write it as \\");
        assert_eq!(read("a=\\\\d+\\:\\\n#b"), [r"a=\d+:#b"]);
    }

    #[test]
    fn any_text_reads_back_as_java_writes_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let alphabet: Vec<char> = "au0 \t\n\r\\#!=:é😀".chars().collect();
            let value: String = (0..random.usize(..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let written = value.encode_utf16().map(|unit| match char::from_u32(unit.into()) {
                Some(plain) if plain.is_ascii_alphanumeric() => plain.to_string(),
                Some(special) if special.is_ascii_graphic() || special == ' ' => format!("\\{special}"),
                _ => format!("\\u{unit:04X}"),
            });
            assert_eq!(read(&format!("k={}", written.collect::<String>())), [format!("k={value}")]);
        }
    }
}
