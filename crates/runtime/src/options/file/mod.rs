//! Files of options or deployment properties: YAML, JSON, TOML and Java properties.

mod yaml;

use std::fmt;
use std::path::Path;

use config::{Source, ValueKind};
use leat_core::text;
use leat_topology::yaml::with_likely_cause;
use leat_topology::{Arguments, Report};

/// Nested keys are joined with dots, and lists with commas.
pub fn read_file(path: &Path, report: &mut Report) -> Result<Arguments, String> {
    let failed = |error: &dyn fmt::Display| format!("cannot read {}: {error}", path.display());
    let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
    let text = text::decode(&bytes).map_err(|error| failed(&error))?;
    let arguments = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml" | "json") => yaml::read(&text),
        Some("toml") => read_toml(&text),
        Some("properties") => read_properties(&text, &path.display().to_string(), report),
        _ => Err("its name must end in .yaml, .yml, .json, .toml or .properties".to_owned()),
    };
    arguments.map_err(|error| failed(&error))
}

fn read_properties(text: &str, place: &str, report: &mut Report) -> Result<Arguments, String> {
    let arguments: Arguments = leat_steps::properties::parse(text)?.into_iter().collect();
    // In an expression, quotes make a string.
    for (name, value) in arguments.iter().filter(|(name, _)| !name.to_ascii_lowercase().contains("expression")) {
        if let [first @ (b'"' | b'\''), .., last] = value.as_bytes()
            && first == last
        {
            report.warn(
                place,
                format!("the quotes around the value of {name} are part of it; remove them if they are not meant"),
            );
        }
    }
    Ok(arguments)
}

fn read_toml(text: &str) -> Result<Arguments, String> {
    let text = text::lines(text).collect::<Vec<_>>().join("\n");
    let table = config::File::from_str(&text, config::FileFormat::Toml).collect().map_err(|error| {
        // Between the position and the cause, the error quotes the file, which may hold secrets.
        let error = error.to_string();
        let is_quote = |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
        with_likely_cause(&error.lines().filter(|line| !is_quote(line)).collect::<Vec<_>>().join(": "), &text, None)
    })?;
    let mut arguments = Arguments::new();
    table.into_iter().try_for_each(|(name, value)| flatten(name, value.kind, &mut arguments))?;
    arguments.sort_keys();
    Ok(arguments)
}

fn flatten(name: String, value: ValueKind, arguments: &mut Arguments) -> Result<(), String> {
    let is_plain = |item: &config::Value| !matches!(item.kind, ValueKind::Table(_) | ValueKind::Array(_));
    let value = match value {
        ValueKind::Table(table) => {
            return table
                .into_iter()
                .try_for_each(|(key, value)| flatten(format!("{name}.{key}"), value.kind, arguments));
        }
        ValueKind::Array(items) if !items.iter().all(is_plain) => {
            return Err(format!("the list `{name}` must hold plain values"));
        }
        ValueKind::Array(items) => items.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
        scalar => scalar.to_string(),
    };
    set_once(arguments, name, value)
}

/// A name can come twice without the parser's noticing: once nested, and once with dots.
fn set_once(arguments: &mut Arguments, name: String, value: String) -> Result<(), String> {
    if arguments.contains_key(&name) {
        return Err(format!("`{name}` is given twice; remove one"));
    }
    arguments.insert(name, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, content: impl AsRef<[u8]>) -> Result<(Vec<String>, Report), String> {
        let (folder, mut report) = (tempfile::tempdir().unwrap(), Report::default());
        std::fs::write(folder.path().join(name), content).unwrap();
        let arguments = read_file(&folder.path().join(name), &mut report)?;
        Ok((arguments.iter().map(|(name, value)| format!("{name}={value}")).collect(), report))
    }

    #[test]
    fn a_value_that_looks_like_a_number_stays_as_it_is_written() {
        for value in
            ["007", "1.10", "1e3", "12e3456", "0x1F", "+47", "1_000", "True", "no", "123456789012345678901234567890"]
        {
            let text = format!("a: &x\n  b: {value}\nc: [{value}, 2]\nd:\n  <<: *x\n");
            let expected = [format!("a.b={value}"), format!("c={value},2"), format!("d.b={value}")];
            assert_eq!(read("o.yaml", text).unwrap().0, expected);
        }
        let json = "{\n\t\"a\": 1.10,\n\t\"b\": \"\\ud83d\\ude00\\/\"\n}";
        assert_eq!(read("o.json", json).unwrap().0, ["a=1.10", "b=😀/"]);
    }

    #[test]
    fn line_ends_and_the_encodings_of_windows_change_nothing() {
        for (name, text) in [
            ("o.yaml", "# note\na: é\nb:\n  c: 1\n"),
            ("o.json", "{\"a\": \"é\",\n\"b.c\": 1}\n"),
            ("o.toml", "# note\na = 'é'\n[b]\nc = 1\n"),
            ("o.properties", "# note\na=é\nb.c=1\n"),
        ] {
            for end in ["\n", "\r\n", "\r", " \n"] {
                let text = format!("\u{feff}{}", text.replace('\n', end));
                let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
                for content in [text.as_bytes(), &utf16] {
                    assert_eq!(read(name, content).unwrap().0, ["a=é", "b.c=1"], "{name} {end:?}");
                }
            }
        }
        assert!(read("o.yaml", "# nothing yet\n").unwrap().0.is_empty());
    }

    #[test]
    fn a_file_that_could_be_misread_is_refused_with_the_cause_and_no_value() {
        for (name, content, words) in [
            ("o.yaml", &b"a: hunter2\nbearer-tokens:\n"[..], "`bearer-tokens` has no value"),
            ("o.yaml", b"password: #hunter2\n", "`password` has no value"),
            ("o.yaml", b"password: !hunter2 x\n", "put it in quotes"),
            ("o.yaml", b"password: *hunter2\n", "put it in quotes"),
            ("o.yaml", b"password: &hunter2\n", "`password` has no value"),
            ("o.yaml", b"a:\n  - b: hunter2\n", "the list `a` must hold plain values"),
            ("o.yaml", b"a.b: hunter2\na:\n  b: x\n", "`a.b` is given twice"),
            ("o.yaml", b"password=hunter2\n", "it is not a map"),
            ("o.yaml", "a: hunter2\nb:\u{a0}1\nc: 2\n".as_bytes(), "line 2 has a no-break space"),
            ("o.yaml", "a:\n\u{a0}\u{a0}b: hunter2\n".as_bytes(), "line 2 has a no-break space"),
            ("o.json", b"{\"a\": \"hunter2\", \"a\": \"x\"}", "duplicate"),
            ("o.json", b"```json\n{\"a\": \"hunter2\"}\n```", "line 1 is a Markdown fence"),
            ("o.toml", b"a = 1\npassword = hunter2\n", "must be quoted"),
            ("o.properties", b"a=hunter2\nb=caf\xe9\n", "line 2 is not valid UTF-8"),
        ] {
            let error = read(name, content).unwrap_err();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn quotes_in_a_properties_file_are_kept_and_pointed_out_except_in_an_expression() {
        let (values, report) = read("o.properties", "name=\"a\"\nkey-expression='k'\n").unwrap();
        assert_eq!(values, ["name=\"a\"", "key-expression='k'"]);
        assert!(matches!(&report.warnings[..], [warning] if warning.message.contains("value of name")), "{report}");
    }
}
