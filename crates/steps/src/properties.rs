//! Java's properties format, in files and in options.

use java_properties::PropertiesIter;
use leat_core::options::FromOption;

/// The names and values, in order.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|name, value| pairs.push((name, value))).map_err(|error| error.to_string())?;
    Ok(pairs)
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
