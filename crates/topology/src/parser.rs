//! Data Flow's stream language.
//!
//! ```text
//! stream := [ name "=" ] ( destination ">" destination
//!                        | [ destination ">" ] app { "|" app } [ ">" destination ]
//!                        | app { "||" app } )
//! app    := [ label ": " ] name { "--" option "=" value }
//! ```

use std::collections::HashSet;
use std::ops::Range;

use leat_core::Diagnostic;

use crate::secrets::masked;
use crate::syntax::{STREAM_NAME_RULE, continues_identifier, is_stream_name, starts_identifier};
use crate::{AppNode, Arguments, Stream, value};

const MAX_LENGTH: usize = 1 << 20;

/// Parses one definition. Line breaks count as spaces.
pub fn parse(definition: &str) -> Result<Stream, Diagnostic> {
    let mut parser = Parser { text: definition, at: 0, last_option: None };
    if definition.len() > MAX_LENGTH {
        return Err(Diagnostic::new(format!("a definition has at most {MAX_LENGTH} bytes"), "", 0..0));
    }
    parser.stream().map_err(|diagnostic| Diagnostic { text: masked(definition), ..parser.suggest_quotes(diagnostic) })
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    /// The last option whose value stood without outer quotes: its name, and where the value starts.
    last_option: Option<(&'a str, usize)>,
}

impl<'a> Parser<'a> {
    fn stream(&mut self) -> Result<Stream, Diagnostic> {
        let mut stream = Stream { name: self.name()?, ..Stream::default() };
        if self.next_is(":") {
            stream.from = Some(self.destination()?);
            stream.from_options = self.options()?.0;
            if !self.eat(">") {
                return Err(self.expected("'>' after a destination", "read a topic with `:topic > app`"));
            }
        }
        let is_bridge = stream.from.is_some() && self.next_is(":");
        if is_bridge {
            stream.apps.push(AppNode::bridge());
        } else {
            self.apps(&mut stream)?;
        }
        if is_bridge || self.eat(">") {
            if stream.unwired {
                return Err(self.unwired_with_destination(self.at - 1..self.at));
            }
            stream.to = Some(self.destination()?);
            // Data Flow accepts options here, and drops them.
            self.options()?;
        }
        if self.next_is_end() {
            Ok(stream)
        } else if stream.to.is_some() {
            Err(self.expected("the end of the stream", "to go on from a topic, start another stream with it"))
        } else {
            Err(self.expected("'|', '>' or an option", "join apps with '|', and write an option as --name=value"))
        }
    }

    fn name(&mut self) -> Result<Option<String>, Diagnostic> {
        self.skip_space();
        let start = self.at;
        let name = self.take_while(|c| continues_identifier(c) || c == '.');
        if name.is_empty() || name.starts_with('-') || !self.eat("=") {
            self.at = start;
            Ok(None)
        } else if is_stream_name(name) {
            Ok(Some(name.to_owned()))
        } else {
            Err(self.error(STREAM_NAME_RULE, start..start + name.len()))
        }
    }

    fn apps(&mut self, stream: &mut Stream) -> Result<(), Diagnostic> {
        let mut labels = HashSet::new();
        loop {
            self.skip_space();
            let start = self.at;
            let app = self.app()?;
            if !labels.insert(app.label.clone()) {
                let help = format!("give this one a label of its own: `{}2: {}`", app.label, app.app);
                let message = format!("two apps are called `{}`", app.label);
                return Err(self.error(message, start..start + app.label.len()).with_help(help));
            }
            stream.apps.push(app);

            let is_unwired = self.eat("||");
            if !is_unwired && !self.eat("|") {
                return Ok(());
            }
            let bar = self.at - 1 - usize::from(is_unwired)..self.at;
            if is_unwired && stream.from.is_some() {
                return Err(self.unwired_with_destination(bar));
            } else if stream.apps.len() > 1 && is_unwired != stream.unwired {
                return Err(self.error("a stream joins its apps with '|' or with '||', not both", bar));
            }
            stream.unwired = is_unwired;
        }
    }

    fn app(&mut self) -> Result<AppNode, Diagnostic> {
        let label = self.app_name()?;
        let mut app = label;
        if self.rest().starts_with(':') {
            self.at += 1;
            if !self.rest().starts_with(is_space) {
                return Err(self.expected("a space after the label's colon", format!("write `{label}: app`")));
            }
            self.skip_space();
            app = self.app_name()?;
            if self.rest().starts_with(':') {
                return Err(self.error("an app has one label at most", self.at - app.len()..self.at + 1));
            }
        }
        let (options, repeated) = self.options()?;
        Ok(AppNode { app: app.to_owned(), label: label.to_owned(), options, repeated })
    }

    fn app_name(&mut self) -> Result<&'a str, Diagnostic> {
        self.identifier().ok_or_else(|| self.expected("the name of an app", "`leat app list` shows them"))
    }

    /// Also gives the names of those that come again.
    fn options(&mut self) -> Result<(Arguments, Vec<String>), Diagnostic> {
        let (mut options, mut repeated) = (Arguments::new(), Vec::new());
        while self.eat("--") {
            let name = self.option_name()?;
            if !self.rest().starts_with('=') {
                return Err(self.expected("'='", format!("write --{name}=VALUE, with no spaces")));
            }
            self.at += 1;
            repeated.extend(options.insert(name.to_owned(), self.value(name)?).map(|_| name.to_owned()));
        }
        Ok((options, repeated))
    }

    fn option_name(&mut self) -> Result<&'a str, Diagnostic> {
        let start = self.at;
        loop {
            self.identifier().ok_or_else(|| self.expected("the name of an option", "write --name=value"))?;
            if !self.rest().starts_with('.') {
                return Ok(&self.text[start..self.at]);
            }
            self.at += 1;
        }
    }

    fn value(&mut self, option: &'a str) -> Result<String, Diagnostic> {
        // A space may follow the `=` only if the value is quoted.
        if self.rest().trim_start_matches(is_space).starts_with(value::is_quote) {
            self.skip_space();
        }
        let start = self.at;
        let Some((value, length)) = value::read(self.rest()) else {
            let help = "close it; inside '…' write a quote twice".to_owned();
            return Err(self.error("this quote never closes", start..start + 1).with_help(help));
        };
        if length == 0 {
            let help = format!("put the value right after '=', or write --{option}='' for an empty one");
            return Err(self.error(format!("--{option} has no value"), start..start).with_help(help));
        }
        self.at += length;
        self.last_option = (value.len() == length).then_some((option, start));
        Ok(value)
    }

    fn destination(&mut self) -> Result<String, Diagnostic> {
        if !self.eat(":") {
            return Err(self.expected("a destination such as `:topic`", "'>' leads to a topic; join apps with '|'"));
        }
        let start = self.at;
        loop {
            let is_part = |c| continues_identifier(c) || matches!(c, '*' | '/' | '#');
            if self.rest().starts_with(['-', '$']) || self.take_while(is_part).is_empty() {
                return Err(self.expected("the name of a topic", "write `:name` or `:stream.label`, with no spaces"));
            }
            if !self.rest().starts_with('.') {
                return Ok(self.text[start..self.at].to_owned());
            }
            self.at += 1;
        }
    }

    fn identifier(&mut self) -> Option<&'a str> {
        self.rest().starts_with(starts_identifier).then(|| self.take_while(continues_identifier))
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !accept(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip_space(&mut self) {
        self.take_while(is_space);
    }

    fn next_is(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest().starts_with(token)
    }

    fn next_is_end(&mut self) -> bool {
        self.skip_space();
        self.rest().is_empty()
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.next_is(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    fn error(&self, message: impl Into<String>, span: Range<usize>) -> Diagnostic {
        Diagnostic::new(message, self.text, span)
    }

    fn expected(&self, what: &str, help: impl Into<String>) -> Diagnostic {
        let word = self.rest().find(|c| !continues_identifier(c)).unwrap_or(self.rest().len());
        let ending = if self.rest().is_empty() { ", but the definition ends" } else { "" };
        self.error(format!("expected {what}{ending}"), self.at..self.at + word.max(1)).with_help(help.into())
    }

    fn unwired_with_destination(&self, span: Range<usize>) -> Diagnostic {
        self.error("apps joined by '||' take no destination", span)
            .with_help("give each its own --input and --output".to_owned())
    }

    /// Most mistakes are a value that needed quotes. If the fault lies inside what was probably meant as one,
    /// the help shows it quoted.
    fn suggest_quotes(&self, diagnostic: Diagnostic) -> Diagnostic {
        let Some((option, start)) = self.last_option else { return diagnostic };
        let rest = &self.text[start..];
        let end = [" | ", " --", "> :", ">:"].iter().filter_map(|next| rest.find(next)).min();
        let meant = rest[..end.unwrap_or(rest.len())].trim_end();
        if diagnostic.span.start >= start + meant.len() || diagnostic.span.start < start {
            return diagnostic;
        }
        let quoted = masked(&format!("--{option}={}", value::quote(meant)));
        diagnostic.with_help(format!("a space, '>', '|' or ';' ends a value unless it is quoted: {quoted}"))
    }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stream_has_a_name_destinations_labels_and_options() {
        let stream =
            parse("big=:shop.http --group=g>keep: filter --a.b='n > 1' --x=1 --x=2|transform\n > :out").unwrap();
        assert_eq!(stream.name.as_deref(), Some("big"));
        let apps = json!([
            {"app": "filter", "label": "keep", "options": {"a.b": "n > 1", "x": "2"}},
            {"app": "transform", "label": "transform", "options": {}},
        ]);
        assert_eq!(
            json!(stream),
            json!({"from": "shop.http", "from_options": {"group": "g"}, "apps": apps, "to": "out"})
        );
    }

    #[test]
    fn two_destinations_get_a_bridge_and_double_bars_leave_apps_unwired() {
        assert_eq!(parse(":in > :out").unwrap().apps, [AppNode::bridge()]);
        assert!(parse("left || right --input=t").unwrap().unwired);
        assert!(parse("a | a --x=1").unwrap_err().help.unwrap().contains("a label of its own"));
    }

    #[test]
    fn a_value_that_needed_quotes_is_shown_quoted() {
        assert_eq!(
            parse("http | filter --expression=payload>5 | log").unwrap_err().to_string(),
            "expected a destination such as `:topic`\n  \
             http | filter --expression=payload>5 | log\n  \
             \x20                                  ^\n  \
             help: a space, '>', '|' or ';' ends a value unless it is quoted: --expression='payload>5'"
        );
        for (value, quoted) in [("a||b", "'a||b'"), ("payload + '!'", "\"payload + '!'\""), ("h2;A=1", "'h2;A=1'")] {
            let help = parse(&format!("http | app --x={value} | log")).unwrap_err().help.unwrap();
            assert!(help.ends_with(&format!("--x={quoted}")), "{help}");
        }
    }

    #[test]
    fn each_mistake_is_underlined() {
        for (definition, underlined, message) in [
            ("one two", "two", "expected '|'"),
            ("one | two;", ";", "expected '|'"),
            ("one > :t > two", ">", "the end of the stream"),
            ("one -- x=1", " ", "name of an option"),
            ("one --x =1", " ", "expected '='"),
            ("one --x= 1", "", "has no value"),
            ("one --flag", "", "but the definition ends"),
            ("one --x='a | two", "'", "never closes"),
            (":t | two", "|", "expected '>'"),
            ("one > :t.", "", "name of a topic"),
            ("::t > one", ":", "name of a topic"),
            ("a.b=one | two", "a.b", "a stream's name"),
            ("0a=one | two", "0a", "a stream's name"),
            ("one | two | two", "two", "two apps are called"),
            ("l:one", "one", "a space after"),
            ("l: m: one", "m:", "one label"),
            ("one | two || three", "||", "not both"),
            (":t > one || two", "||", "no destination"),
            ("one || two > :t", ">", "no destination"),
            ("", "", "name of an app"),
        ] {
            let error = parse(definition).unwrap_err();
            assert!(error.message.contains(message), "{definition}: {error}");
            assert_eq!(definition.get(error.span.clone()).unwrap_or(""), underlined, "{definition}: {error}");
        }
    }

    #[test]
    fn a_syntax_error_shows_no_secret() {
        let definition = "http | jdbc --url=postgresql://me:hunter2/x@db/x --password=open sesame --table-name=t";
        let shown = parse(definition).unwrap_err().to_string();
        assert!(!shown.contains("hunter2") && !shown.contains("open") && !shown.contains("sesame"), "{shown}");
        assert!(shown.contains("--table-name=t"), "{shown}");
    }

    #[test]
    fn advice_on_a_secret_option_stays_readable() {
        assert!(!parse("jdbc --password hunter2").unwrap_err().to_string().contains("hunter2"));
        let help = parse("jdbc --password hunter2").unwrap_err().help;
        assert_eq!(help.as_deref(), Some("write --password=VALUE, with no spaces"));
    }

    #[test]
    fn any_text_parses_or_gets_a_printable_error() {
        let pieces =
            ["a", "b", " ", "|", ">", ":", "--", "=", "'", "\"", ".", "é", ";", "\n", "--x=", " | ", "--token="];
        let mut random = fastrand::Rng::with_seed(3);
        let mut parsed = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            match parse(&text) {
                Ok(stream) => parsed += usize::from(!stream.apps.is_empty()),
                Err(error) => assert!(error.to_string().contains('^'), "{text:?}"),
            }
        }
        assert!(parsed > 500, "{parsed}");
    }
}
