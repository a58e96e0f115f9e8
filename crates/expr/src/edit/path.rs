//! Paths into a JSON document: `customer.email`, `lines[0]`, `lines[*].price` and `['a.b']`.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Name(String),
    Index(usize),
    Each,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Segment>);

/// Editing recurses once for each segment.
const MAX_SEGMENTS: usize = 32;
const MARKS: [char; 5] = ['.', '[', ']', ',', ':'];

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rest = text;
        let path = Self::take(&mut rest)?;
        if rest.is_empty() { Ok(path) } else { Err(not_a_path(text)) }
    }

    /// Reads up to a comma, a colon or the end.
    pub fn take(rest: &mut &str) -> Result<Self, String> {
        *rest = rest.trim_start();
        let (text, mut segments) = (*rest, Vec::new());
        let shown = || text.split([',', ':']).next().unwrap_or_default();
        while segments.is_empty() || rest.starts_with(['.', '[']) {
            let segment = match rest.strip_prefix('[') {
                Some(inside) => in_brackets(inside),
                None => name(if segments.is_empty() { rest } else { &rest[1..] }),
            };
            let (segment, after) = segment.ok_or_else(|| not_a_path(shown()))?;
            // Taken for a field's name, such a start would match nothing, and what should be removed would stay.
            if let Some(start) = ["payload", "$"].iter().find(|start| is_bare(rest, &segment, start))
                && segments.is_empty()
                && after.starts_with(['.', '['])
            {
                return Err(format!(
                    "a path starts inside the payload, so leave `{start}` out of `{}`; a field of that name is ['{start}']",
                    shown()
                ));
            }
            segments.push(segment);
            *rest = after.trim_start();
        }
        match segments.len() {
            ..=MAX_SEGMENTS => Ok(Self(segments)),
            _ => Err(format!("a path has at most {MAX_SEGMENTS} parts")),
        }
    }

    pub fn parent(&self) -> &[Segment] {
        self.0.split_last().map_or(&[], |(_, parent)| parent)
    }
}

fn is_bare(text: &str, segment: &Segment, name: &str) -> bool {
    !text.starts_with('[') && matches!(segment, Segment::Name(own) if own == name)
}

fn name(text: &str) -> Option<(Segment, &str)> {
    let (name, rest) = text.split_at(text.find(MARKS).unwrap_or(text.len()));
    let name = name.trim();
    (!name.is_empty() && !name.contains(['*', '\'', '"'])).then(|| (Segment::Name(name.to_owned()), rest))
}

fn in_brackets(text: &str) -> Option<(Segment, &str)> {
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let (name, rest) = text[1..].split_once(&format!("{quote}]"))?;
        return Some((Segment::Name(name.to_owned()), rest));
    }
    match text.split_once(']').map(|(inside, rest)| (inside.trim(), rest))? {
        ("*" | "", rest) => Some((Segment::Each, rest)),
        (index, rest) => Some((Segment::Index(index.parse().ok()?), rest)),
    }
}

fn not_a_path(text: &str) -> String {
    format!("`{text}` is not a path such as customer.email, lines[0], lines[*].price or ['a.b']")
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, segment)| match segment {
            Segment::Name(name) if name.contains(MARKS) => write!(f, "['{name}']"),
            Segment::Name(name) => write!(f, "{}{name}", if index == 0 { "" } else { "." }),
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Each => f.write_str("[*]"),
        })
    }
}
