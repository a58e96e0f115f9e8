//! Rewrites the places where the same text means one thing to Java and another to the `regex` crate.

use crate::error::{Result, fail};
use crate::limits;

const NOT_A_LINE_END: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";

/// The classes with a letter. The capital is the complement.
const LETTER_CLASSES: &[(char, &str)] = &[
    ('d', "0-9"),
    ('w', "0-9A-Za-z_"),
    ('s', r"\t-\r "),
    ('h', r"\t \xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}"),
    ('v', r"\n-\r\x{85}\x{2028}\x{2029}"),
];

const POSIX_CLASSES: &[&str] = &[
    "ASCII", "Alnum", "Alpha", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper",
    "XDigit",
];

pub fn from_java(pattern: &str) -> Result<String> {
    if pattern.chars().nth(limits::EXPRESSION_LENGTH).is_some() {
        return fail!("the regular expression is longer than {} characters", limits::EXPRESSION_LENGTH);
    }
    let mut translator = Translator { rest: pattern, ..Translator::default() };
    while let Some(character) = translator.next() {
        match character {
            '\\' => translator.escape()?,
            '[' => translator.open_class(),
            _ if translator.class_depth > 0 => translator.in_class(character),
            _ => translator.outside_class(character)?,
        }
    }
    Ok(translator.out)
}

#[derive(Default)]
struct Translator<'p> {
    rest: &'p str,
    out: String,
    class_depth: usize,
    dot_is_all: bool,
    /// `dot_is_all` outside each open group.
    outer_dots: Vec<bool>,
}

impl<'p> Translator<'p> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The text up to `end`, or all that is left.
    fn until(&mut self, end: &str) -> &'p str {
        let (inside, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        inside
    }

    fn literal(&mut self, character: char) {
        self.out.push_str(&regex::escape(character.encode_utf8(&mut [0; 4])));
    }

    fn outside_class(&mut self, character: char) -> Result<()> {
        match character {
            '.' => self.out.push_str(if self.dot_is_all { "(?s:.)" } else { NOT_A_LINE_END }),
            '(' => self.open_group()?,
            ')' => {
                self.dot_is_all = self.outer_dots.pop().unwrap_or_default();
                self.out.push(')');
            }
            '*' | '+' | '?' | '{' => {
                self.out.push(character);
                if character == '{' {
                    let bounds = self.until("}");
                    self.out.extend([bounds, "}"]);
                }
                // The crate would take `a*+` as `(a*)+`, which matches more.
                if self.eat("+") {
                    return unsupported("a possessive quantifier");
                }
            }
            _ => self.out.push(character),
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<()> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.eat(start)) {
            return unsupported("look-ahead or look-behind");
        } else if self.eat("?>") {
            return unsupported("an atomic group");
        }
        self.outer_dots.push(self.dot_is_all);
        if self.rest.starts_with("?<") || !self.eat("?") {
            self.out.push('(');
            return Ok(());
        }
        let (mut flags, mut is_on) = (String::new(), true);
        loop {
            match self.next() {
                Some('i') => flags.push_str(if is_on { "(?i)" } else { "(?-i)" }),
                Some('m') => flags.push_str(if is_on { "(?mR)" } else { "(?-m)" }),
                Some('s') => self.dot_is_all = is_on,
                Some('u') => {}
                Some('-') => is_on = false,
                Some(':') => break self.out.push_str("(?:"),
                Some(')') => {
                    self.outer_dots.pop();
                    break;
                }
                _ => return fail!("wrong regular expression: the flags are i, m, s and u"),
            }
        }
        self.out.push_str(&flags);
        Ok(())
    }

    fn open_class(&mut self) {
        self.class_depth += 1;
        self.out.push('[');
        if self.eat("^") {
            self.out.push('^');
        }
        if self.eat("]") {
            self.literal(']');
        }
    }

    fn in_class(&mut self, character: char) {
        self.class_depth -= usize::from(character == ']');
        // To the crate, `--` and `~~` are operations on sets and `[:name:]` is a class.
        match character {
            '-' if self.out.ends_with(['-', ']']) && !self.out.ends_with(r"\-") => self.literal('-'),
            '~' => self.literal('~'),
            ':' => self.out.push_str(r"\x3A"),
            _ => self.out.push(character),
        }
    }

    fn escape(&mut self) -> Result<()> {
        let Some(letter) = self.next() else { return fail!("wrong regular expression: it ends in a backslash") };
        let complement = if letter.is_ascii_uppercase() { "^" } else { "" };
        if let Some((_, class)) = LETTER_CLASSES.iter().find(|(name, _)| letter.eq_ignore_ascii_case(name)) {
            self.out.extend(["[", complement, class, "]"]);
            return Ok(());
        }
        match letter {
            'b' => self.out.push_str(r"(?-u:\b)"),
            'B' => self.out.push_str(r"(?-u:\B)"),
            'R' => self.out.push_str(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])"),
            'Z' => self.out.push_str(r"\z"),
            'e' => self.literal('\x1b'),
            'Q' => self.until(r"\E").chars().for_each(|character| self.literal(character)),
            'p' | 'P' if self.eat("{") => match self.until("}") {
                name if POSIX_CLASSES.contains(&name) => {
                    self.out.extend(["[[:", complement, &name.to_ascii_lowercase(), ":]]"]);
                }
                name => self.out.extend(["[", complement, r"\p{", name, "}]"]),
            },
            'x' if self.eat("{") => {
                let digits = self.until("}");
                self.out.extend([r"\x{", digits, "}"]);
            }
            '1'..='9' | 'k' => return unsupported("a backreference"),
            'A' | 'z' | 'a' | 'f' | 'n' | 'r' | 't' | 'x' | 'u' | 'p' | 'P' => self.out.extend(['\\', letter]),
            _ if letter.is_ascii_alphanumeric() => return fail!(r"\{letter} is not supported in a regular expression"),
            _ => self.literal(letter),
        }
        Ok(())
    }
}

fn unsupported(what: &str) -> Result<()> {
    fail!("{what} is not supported, because regular expressions run in linear time")
}
