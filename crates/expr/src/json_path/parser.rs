use super::filter::{Filter, Operand, TESTS};
use super::functions::{self, Function};
use super::{JsonPath, Selector, Step};
use crate::error::{Result, excerpt, fail};
use crate::pattern::Pattern;
use crate::{Value, limits, number};

pub fn parse(text: &str) -> Result<JsonPath> {
    if text.chars().nth(limits::EXPRESSION_LENGTH).is_some() {
        return fail!("the JSON path is longer than {} characters", limits::EXPRESSION_LENGTH);
    }
    // Jayway puts `$.` before a path without a root, so `.name` is `$..name`.
    let text = text.trim();
    let steps = text.strip_prefix(['$', '@']).map_or_else(|| format!(".{text}"), str::to_owned);
    let mut parser = Parser { rest: &steps, depth: 0 };
    let path = parser.path()?;
    if parser.rest.is_empty() { Ok(path) } else { parser.expected("`.` or `[` (other names go in ['…'])") }
}

struct Parser<'p> {
    rest: &'p str,
    /// Zero outside filters.
    depth: usize,
}

impl<'p> Parser<'p> {
    /// What follows `$` or `@`.
    fn path(&mut self) -> Result<JsonPath> {
        let (mut steps, mut function) = (Vec::new(), None);
        while function.is_none() && self.rest.starts_with(['.', '[']) {
            let is_deep = self.eat_here("..");
            let _ = is_deep || self.eat_here(".");
            let selector = if self.eat_here("[") {
                self.bracket()?
            } else if self.eat_here("*") {
                Selector::All
            } else {
                let name = self.name()?;
                if !is_deep && self.eat_here("(") {
                    function = Some(self.function(name)?);
                    break;
                }
                Selector::Names(vec![name.to_owned()])
            };
            steps.push(Step { selector, is_deep });
        }
        if let (None, Some(Step { selector, .. })) = (function, steps.last_mut())
            && let Selector::Names(names) = selector
            && names.len() > 1
        {
            *selector = Selector::Merge(std::mem::take(names));
        }
        Ok(JsonPath { is_definite: steps.iter().all(Step::is_definite), steps, function })
    }

    fn name(&mut self) -> Result<&'p str> {
        let ends = if self.depth == 0 { ".[( " } else { ".[( )]<>=!~&|" };
        let name = self.take_while(|character| !ends.contains(character));
        if name.is_empty() { self.expected("a name") } else { Ok(name) }
    }

    fn function(&mut self, name: &str) -> Result<Function> {
        let Some((_, function)) = functions::NAMES.iter().find(|(known, _)| *known == name) else {
            let known: Vec<_> = functions::NAMES.iter().map(|(known, _)| *known).collect();
            return fail!("the JSON path function {name}() is not supported; there are {}", known.join(", "));
        };
        self.expect(")").map(|()| *function)
    }

    /// What follows `[`.
    fn bracket(&mut self) -> Result<Selector> {
        let selector = if self.eat("*") {
            Selector::All
        } else if self.eat("?") {
            self.expect("(")?;
            Selector::Filter(self.parenthesised()?)
        } else if self.rest.starts_with(['\'', '"']) {
            Selector::Names(self.separated(",", Self::string)?)
        } else if self.eat(":") {
            Selector::Slice(None, Some(self.index()?))
        } else {
            match self.separated(",", Self::index)?[..] {
                [from] if self.eat(":") => {
                    let is_open = self.rest.trim_start().starts_with(']');
                    Selector::Slice(Some(from), if is_open { None } else { Some(self.index()?) })
                }
                ref indexes => Selector::Indexes(indexes.to_vec()),
            }
        };
        self.expect("]").map(|()| selector)
    }

    fn index(&mut self) -> Result<i32> {
        self.skip_space();
        let digits = self.take_while(|character| character == '-' || character.is_ascii_digit());
        digits.parse().or_else(|_| self.expected("an index, a quoted name, * or ?(…)"))
    }

    fn string(&mut self) -> Result<String> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return self.expected("a quoted string");
        };
        let mut text = String::new();
        while !self.eat_here(quote) {
            let is_escaped = self.eat_here("\\");
            let Some(character) = self.rest.chars().next() else { return self.expected("a closing quote") };
            self.rest = &self.rest[character.len_utf8()..];
            text.push(match character {
                'n' if is_escaped => '\n',
                'r' if is_escaped => '\r',
                't' if is_escaped => '\t',
                'u' if is_escaped => self.code_point()?,
                other => other,
            });
        }
        Ok(text)
    }

    fn code_point(&mut self) -> Result<char> {
        let code = self.rest.get(..4).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let Some(character) = code.and_then(char::from_u32) else { return self.expected("four hexadecimal digits") };
        self.rest = &self.rest[4..];
        Ok(character)
    }

    /// A condition, after its `(`.
    fn parenthesised(&mut self) -> Result<Filter> {
        if self.depth == limits::PATH_DEPTH {
            return fail!("the JSON path is nested more than {} levels deep", limits::PATH_DEPTH);
        }
        self.depth += 1;
        let alternatives = self.separated("||", |parser| parser.separated("&&", Self::condition).map(Filter::All))?;
        self.depth -= 1;
        self.expect(")").map(|()| Filter::Any(alternatives))
    }

    fn condition(&mut self) -> Result<Filter> {
        let is_negated = self.eat("!");
        let filter = if self.eat("(") { self.parenthesised()? } else { self.comparison()? };
        Ok(if is_negated { Filter::Not(Box::new(filter)) } else { filter })
    }

    fn comparison(&mut self) -> Result<Filter> {
        let left = self.operand()?;
        if self.eat("=~") {
            Ok(Filter::Matches(Box::new((left, self.regex()?))))
        } else if let Some((_, test)) = TESTS.iter().find(|(name, _)| self.eat(name)) {
            Ok(Filter::Compare(Box::new((left, *test, self.operand()?))))
        } else if matches!(left, Operand::Literal(_)) {
            self.expected("a comparison")
        } else {
            Ok(Filter::Exists(Box::new(left)))
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.eat("@") {
            self.path().map(Operand::Current)
        } else if self.eat("$") {
            self.path().map(Operand::Root)
        } else if !self.eat("[") {
            self.scalar().map(Operand::Literal)
        } else if self.eat("]") {
            Ok(Operand::Literal(Value::list([])))
        } else {
            let elements = self.separated(",", Self::scalar)?;
            self.expect("]").map(|()| Operand::Literal(Value::list(elements)))
        }
    }

    fn scalar(&mut self) -> Result<Value<'static>> {
        let words = [("true", Value::Bool(true)), ("false", Value::Bool(false)), ("null", Value::Null)];
        if let Some((_, value)) = words.into_iter().find(|(word, _)| self.eat(word)) {
            return Ok(value);
        } else if self.rest.starts_with(['\'', '"']) {
            return self.string().map(Value::from);
        }
        let digits = self.take_while(|character| character.is_ascii_digit() || "+-.eE".contains(character));
        if digits.parse::<f64>().is_ok() {
            Ok(number::from_json(digits.to_owned().into()))
        } else {
            self.expected("a value")
        }
    }

    /// `/pattern/flags`.
    fn regex(&mut self) -> Result<Pattern> {
        self.expect("/")?;
        let mut is_escaped = false;
        let pattern = self.take_while(|character| {
            let is_inside = is_escaped || character != '/';
            is_escaped = !is_escaped && character == '\\';
            is_inside
        });
        self.expect("/")?;
        let flags = self.take_while(|character| character.is_ascii_alphabetic());
        Pattern::new(&format!("(?{flags}){pattern}"))
    }

    fn separated<T>(&mut self, separator: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn take_while(&mut self, mut test: impl FnMut(char) -> bool) -> &'p str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|character| !test(character)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn eat_here(&mut self, text: &str) -> bool {
        let is_there = self.rest.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
        self.rest = &self.rest[if is_there { text.len() } else { 0 }..];
        is_there
    }

    fn eat(&mut self, text: &str) -> bool {
        self.skip_space();
        self.eat_here(text)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let place = if self.rest.is_empty() { "its end".to_owned() } else { excerpt(self.rest) };
        fail!("wrong JSON path: expected {what} at {place}")
    }
}
