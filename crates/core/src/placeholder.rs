//! Reads `${NAME}` and `${NAME:default}` in an option's value. `\${` stands for a literal `${`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placeholder<'a> {
    /// All of it, from `${` to `}`.
    pub written: &'a str,
    pub name: &'a str,
    pub default: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    /// Without the backslash of a `\${`.
    Text(&'a str),
    Placeholder(Placeholder<'a>),
}

impl Placeholder<'_> {
    /// The environment variable that fills it if none has its exact name: `DB_URL` for `${db.url}`, as in Spring.
    pub fn variable(&self) -> String {
        self.name.to_ascii_uppercase().replace(['.', '-'], "_")
    }
}

/// The value in order. A `${` that is never closed is text.
pub fn parts(mut rest: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((before, from_brace)) = rest.find("${").map(|start| rest.split_at(start)) {
        let end = if before.ends_with('\\') { None } else { from_brace.find('}') };
        let written;
        (written, rest) = from_brace.split_at(end.map_or("${".len(), |end| end + 1));
        parts.extend(match end {
            None => [Part::Text(before.strip_suffix('\\').unwrap_or(before)), Part::Text(written)],
            Some(end) => {
                let inside = &written[2..end];
                let (name, default) = inside.split_once(':').map_or((inside, None), |(name, rest)| (name, Some(rest)));
                [Part::Text(before), Part::Placeholder(Placeholder { written, name, default })]
            }
        });
    }
    parts.push(Part::Text(rest));
    parts.retain(|part| *part != Part::Text(""));
    parts
}

/// The text as a value in which nothing is a placeholder.
pub fn escape(text: &str) -> String {
    text.replace("${", "\\${")
}

/// The same, for a text of which some or all may be escaped already.
pub fn escape_the_rest(text: &str) -> String {
    escape(&text.replace("\\${", "${"))
}

pub fn all(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    parts(text).into_iter().filter_map(|part| match part {
        Part::Placeholder(placeholder) => Some(placeholder),
        Part::Text(_) => None,
    })
}

/// Whether the value can be known only where the app runs.
pub fn is_in(text: &str) -> bool {
    all(text).next().is_some()
}

/// Whether the value is one `${NAME}` and no more, and so gives no secret away. A default may itself be the secret.
pub fn is_only_a_name(text: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    matches!(parts(text)[..], [Part::Placeholder(Placeholder { name, default: None, .. })] if is_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_defaults_and_escapes_are_told_apart() {
        let placeholder = |written, name, default| Part::Placeholder(Placeholder { written, name, default });
        assert_eq!(
            parts(r"a${b.c}${D:http://e}\${f}${g"),
            [
                Part::Text("a"),
                placeholder("${b.c}", "b.c", None),
                placeholder("${D:http://e}", "D", Some("http://e")),
                Part::Text("${"),
                Part::Text("f}"),
                Part::Text("${"),
                Part::Text("g"),
            ]
        );
        assert_eq!(
            ["${A}", "${A:b}", "${A}b", r"\${A}", "${a b}"].map(is_only_a_name),
            [true, false, false, false, false]
        );
    }

    #[test]
    fn the_parts_of_any_text_spell_it_again() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pieces = std::iter::repeat_with(|| random.choice(["$", "{", "${", "}", ":", "é", "a"]).unwrap());
            let text: String = pieces.take(9).collect();
            let spell = |text: &str| {
                let spelled = parts(text).into_iter().map(|part| match part {
                    Part::Text(text) => text,
                    Part::Placeholder(placeholder) => placeholder.written,
                });
                spelled.collect::<String>()
            };
            assert_eq!(spell(&text), text);
            let text = text.replace('a', "\\");
            assert!(!is_in(&escape(&text)) && spell(&escape(&text)) == text, "{text}");
            assert_eq!(escape_the_rest(&escape(&text)), escape(&text));
        }
    }
}
