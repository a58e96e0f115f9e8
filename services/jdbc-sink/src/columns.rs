//! The `--columns` option.

use leat_core::Type;
use leat_core::json::loose;
use leat_core::options::FromOption;
use leat_expr::Expression;

use crate::table::Name;

#[derive(Clone)]
pub struct Columns {
    pub named: Vec<(Name, Source)>,
    /// `*`: the columns that are not named are filled from the JSON fields of their names.
    pub has_star: bool,
    /// `-NAME`: the [`loose`] names of the fields that `*` leaves out.
    pub left_out: Vec<String>,
}

#[derive(Clone)]
pub enum Source {
    /// A field at the top of the JSON payload. Unlike an expression, it tells an absent field from a null.
    Field(String),
    Payload,
    Expression(Expression),
    RecordId,
    /// In a child's table, the column of this name in the parent's.
    Parent(String),
}

impl Source {
    /// Whether it is an expression that only copies this field of the payload, or a part of it.
    pub fn is_within(&self, field: &str) -> bool {
        matches!(self, Self::Expression(it) if it.as_path().is_some_and(|path| path.first() == Some(&field)))
    }

    /// The type of what it gives, if it is just a field of a payload that has a schema.
    pub fn type_in<'t>(&self, payload_type: Option<&'t Type>) -> Option<&'t Type> {
        let (whole, path) = (
            payload_type?,
            match self {
                Self::Field(name) => vec![name.as_str()],
                Self::Expression(expression) => expression.as_path()?,
                Self::Payload | Self::RecordId | Self::Parent(_) => return None,
            },
        );
        path.into_iter().try_fold(whole, |outer, name| outer.field(name).map(|inner| &**inner))
    }
}

impl Columns {
    /// Takes one item of the list.
    pub fn add(&mut self, item: &str) -> Result<(), String> {
        let item = item.trim();
        if item.is_empty() || item == "*" {
            self.has_star |= item == "*";
            return Ok(());
        } else if let Some(name) = item.strip_prefix('-') {
            self.left_out.push(loose(&plain_name(name)?.text));
            return Ok(());
        }
        let (name, expression) = item.split_once(':').map_or((item, None), |(name, rest)| (name, Some(rest.trim())));
        let name = plain_name(name)?;
        if self.named.iter().any(|(earlier, _)| earlier.text == name.text) {
            return Err(format!("names {} twice", name.text));
        }
        let source = match expression.unwrap_or(&name.text) {
            "payload" | "payload.toString()" => Source::Payload,
            field if field != "headers" && (expression.is_none() || is_field(field)) => Source::Field(field.into()),
            text => Source::Expression(Expression::parse_with_bare_fields(text).map_err(|e| e.to_string())?),
        };
        self.named.push((name, source));
        Ok(())
    }
}

impl FromOption for Columns {
    fn from_option(text: &str) -> Result<Self, String> {
        let mut columns = Self { named: Vec::new(), has_star: false, left_out: Vec::new() };
        split(text, ',').iter().try_for_each(|item| columns.add(item))?;
        if !columns.left_out.is_empty() && !columns.has_star {
            return Err("-NAME leaves a field out of *, so the list needs that too: *,-NAME".into());
        } else if columns.named.is_empty() && !columns.has_star {
            return Err("names no column; list some, or give * for every JSON field".into());
        }
        Ok(columns)
    }
}

/// A path or a pattern would be taken for the name of a field that no record has, and give nothing but nulls.
fn plain_name(text: &str) -> Result<Name, String> {
    let name = Name::from_option(text)?;
    if name.is_quoted || !name.text.contains(['.', '=', '*', '!', '^', '(', '[', ':']) {
        return Ok(name);
    }
    Err(format!(
        "{0} is not a plain name. Fill a column from a path or an expression as in city:address.city, leave out a \
         field at the top as in *,-token, or write \"{0}\" if that is the name",
        name.text
    ))
}

fn is_field(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !["true", "false", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Data Flow wants a backslash before each comma or colon of an expression. Here quotes and brackets do as well.
pub fn split(text: &str, separator: char) -> Vec<String> {
    let (mut items, mut item) = (Vec::new(), String::new());
    let (mut depth, mut quote) = (0_usize, None);
    let mut characters = text.chars().peekable();
    while let Some(mut character) = characters.next() {
        match (character, quote) {
            ('\\', _) => character = characters.next_if(|next| [separator, ':'].contains(next)).unwrap_or(character),
            (_, Some(open)) if open == character => quote = None,
            (_, Some(_)) => {}
            ('\'' | '"', _) => quote = Some(character),
            ('(' | '[' | '{', _) => depth += 1,
            (')' | ']' | '}', _) => depth = depth.saturating_sub(1),
            _ if character == separator && depth == 0 => {
                items.push(std::mem::take(&mut item));
                continue;
            }
            _ => {}
        }
        item.push(character);
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_colons_of_an_expression_may_be_escaped_or_not() {
        let expected = ["a", " b:x.substring(1,2)", "c:y ?: 'p,q'", r"d:z.split('\d')"];
        assert_eq!(split(r"a, b:x.substring(1,2),c:y ?: 'p,q',d:z.split('\d')", ','), expected);
        assert_eq!(split(r"a, b:x.substring(1\,2),c:y ?\: 'p\,q',d:z.split('\d')", ','), expected);
    }

    #[test]
    fn a_wrong_list_says_why() {
        for (text, cause) in [
            ("a,a", "twice"),
            (" , ", "no column"),
            (":x", "is not a name"),
            ("a:1 +", "^"),
            ("-a", "*,-NAME"),
            ("*,!a", "*,-token"),
            ("*,-a.b", "at the top"),
            ("a.b", "city:address.city"),
        ] {
            assert!(Columns::from_option(text).err().unwrap().contains(cause), "{text}");
        }
    }
}
