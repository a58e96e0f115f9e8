//! The statement of `--update`, with its `:name` parameters.

use leat_core::options::FromOption;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    /// Each parameter's name, after the text that comes before it.
    parts: Vec<(String, String)>,
    end: String,
}

impl Update {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, name)| &**name)
    }

    /// `values` gives the SQL for a parameter.
    pub fn fill<E>(&self, mut values: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let parts = self.parts.iter().map(|(before, name)| Ok(format!("{before}{}", values(name)?)));
        parts.chain([Ok(self.end.clone())]).collect()
    }
}

impl FromOption for Update {
    fn from_option(text: &str) -> Result<Self, String> {
        // What starts each thing in which a colon means something else, and what ends it.
        const PASSED_OVER: [(&str, &str); 6] =
            [("'", "'"), ("\"", "\""), ("`", "`"), ("--", "\n"), ("/*", "*/"), ("::", "")];
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(next) = text[at..].chars().next() {
            let rest = &text[at..];
            if let Some((open, close)) = PASSED_OVER.iter().find(|(open, _)| rest.starts_with(open)) {
                at += rest[open.len()..].find(close).map_or(rest.len(), |end| open.len() + end + close.len());
            } else if next == ':' && rest[1..].starts_with(|c: char| c.is_alphabetic() || c == '_') {
                let name = rest[1..].split(|c| !is_in_name(c)).next().unwrap_or_default();
                parts.push((text[start..at].to_owned(), name.to_owned()));
                at += 1 + name.len();
                start = at;
            } else {
                at += next.len_utf8();
            }
        }
        if parts.is_empty() {
            return Err(
                "it would also mark rows that came after the query, and lose them. Name those that were read, as in \
                        `where id in (:id)`"
                    .to_owned(),
            );
        }
        Ok(Self { parts, end: text[start..].to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_colon_outside_quotes_comments_and_casts_starts_a_parameter() {
        let pieces = [
            "'a:b'",
            "'it''s :x'",
            "\"c:d\"",
            "`e:f`",
            "-- :g\n",
            "/* :h */",
            "n::text",
            " é ",
            "12:30",
            "(",
            ":id,",
            ":größe ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let chosen: Vec<_> =
                (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).chain([":id,"]).collect();
            let filled = Update::from_option(&chosen.concat()).unwrap().fill(|name| Ok::<_, ()>(format!("<{name}>")));
            assert_eq!(filled.unwrap(), chosen.concat().replace(":id", "<id>").replace(":größe", "<größe>"));
        }
        assert!(Update::from_option("update t set seen = ':id'").is_err());
    }
}
