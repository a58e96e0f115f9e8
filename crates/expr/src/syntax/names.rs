//! The rules that name something: each name is looked up in the library, and refused now if it is not there.

use std::ops::Range;

use leat_core::{Diagnostic, did_you_mean};

use super::lexer::{Token, TokenKind};
use super::parser::{Parsed, Parser};
use super::{Action, Kind, Node, Reads, Root};
use crate::group::{self, Member};
use crate::library::{self, CLASSES, Class, FUNCTIONS, Function, Method, VARIABLES};
use crate::object::Object;

const SEE_REFERENCE: &str = "docs/expressions.md lists what is supported";

impl Parser<'_> {
    /// Takes a bare name of a group, if that comes next. Those that are slots need none of the group's records.
    pub fn member_of_group(&mut self) -> Parsed<Option<Kind>> {
        if !matches!(self.root, Root::Group) || self.is_on_element || !matches!(self.peek(0).kind, TokenKind::Word) {
            return Ok(None);
        }
        let name = self.peek(0).clone();
        let comes = |tokens: &[&str]| tokens.iter().enumerate().all(|(ahead, text)| self.peek(ahead).text == *text);
        let Some((tokens, member)) = group::MEMBERS.iter().find(|(tokens, _)| comes(tokens)) else {
            let help = "it has size(), sequenceSize, groupId, one and messages, as in messages.![payload]";
            return Err(self.fault(format!("a group of records has no `{}`", name.text), name.span, help));
        };
        tokens.iter().for_each(|_| drop(self.advance()));
        self.reads.payload |= matches!(member, Member::Messages | Member::One);
        Ok(Some(Kind::Slot(*member as usize)))
    }

    /// What a bare name is a member of. For `payload` itself, that is the payload.
    pub fn owner_of(&mut self, name: &Token) -> Parsed<Kind> {
        if self.is_on_element {
            if matches!(name.text, "payload" | "headers") && !matches!(self.root, Root::Group) {
                let message = format!("here `{}` is a field of each element, and not the record's", name.text);
                let help = format!("write #root.{0} for the record's, or #this.{0} for the element's", name.text);
                self.warnings.push(*self.fault(message, name.span.clone(), &*help));
            }
            return Ok(Kind::This);
        }
        match (self.root, name.text) {
            (Root::Value | Root::Group, _) | (_, "toString") => self.reads = Reads::ALL,
            (_, "headers" | "getHeaders") => self.reads.metadata = true,
            _ => self.reads.payload = true,
        }
        let is_call = self.peek(1).text == "(";
        match (self.root, name.text) {
            (_, "payload") if self.aggregates.is_some() => {
                let help = "use it inside an aggregate function, as in #sum(payload.amount) or #last(payload)";
                Err(self.fault("a group of records has no one payload", name.span.clone(), help))
            }
            (Root::Value | Root::Group, _) => Ok(Kind::Root),
            (Root::Fields(fields), text) if fields.contains(&text) && !is_call => Ok(Kind::Root),
            (Root::Fields(fields), text) => {
                let known = format!("there are {}", fields.join(", "));
                let meant = did_you_mean(text, fields.iter().copied()).map(|meant| format!("did you mean {meant}? "));
                let help = meant.unwrap_or_default() + &known;
                Err(self.fault(format!("there is no `{text}` here"), name.span.clone(), &*help))
            }
            (_, "payload") if !is_call => Ok(Kind::Payload),
            (_, "headers") if !is_call => Ok(Kind::Root),
            (_, "getPayload" | "getHeaders" | "toString") if is_call => Ok(Kind::Root),
            (Root::MessageOrPayload, _) => Ok(Kind::Payload),
            (Root::Message, text) => {
                let hashed = VARIABLES.iter().chain(FUNCTIONS).find(|known| known.name() == text);
                let help = match (hashed, did_you_mean(text, ["payload", "headers"])) {
                    (Some(_), _) => format!("did you mean #{text}?"),
                    (None, Some(meant)) => format!("did you mean {meant}?"),
                    (None, None) if is_call => format!("a method needs a target, as in payload.{text}(…)"),
                    (None, None) => format!("a field is payload.{text}, and a string is '{text}'"),
                };
                let message = format!("a message has `payload` and `headers`, but no `{text}`");
                Err(self.fault(message, name.span.clone(), &*help))
            }
        }
    }

    pub fn method(&mut self, name: &Token) -> Parsed<Action> {
        let overloads = self.find("method", "", name.text, name.span.clone(), library::methods())?;
        let (_, arguments) = self.call(&overloads, name.span.start)?;
        Ok(Action::Method(Method::new(name.text, arguments.len()), arguments))
    }

    /// What follows `#`.
    pub fn variable_or_function(&mut self, start: usize) -> Parsed<Kind> {
        let name = self.word("the name of a variable or function")?;
        let span = start..name.span.end;
        if let Some(slot) = self.supplied(name.text, span.clone())? {
            self.reads.payload = true;
            return Ok(Kind::Slot(slot));
        } else if self.is_at("(") {
            let overloads = self.find("function", "#", name.text, span, FUNCTIONS.iter())?;
            return self.call(&overloads, start).map(|(function, arguments)| Kind::Call(function, arguments));
        } else if name.text == "this" && self.is_on_element {
            return Ok(Kind::This);
        }
        match (name.text, self.peek(1).text) {
            ("key", _) => self.reads.key = true,
            ("timestamp", _) | (_, "headers") => self.reads.metadata = true,
            (_, "payload") => self.reads.payload = true,
            _ => self.reads = Reads::ALL,
        }
        match name.text {
            "this" => Ok(Kind::This),
            "root" => Ok(Kind::Root),
            "payload" | "headers" => {
                Err(self.fault(format!("unknown variable #{}", name.text), span, "leave out the #"))
            }
            _ => Ok(Kind::Variable(self.find("variable", "#", name.text, span, VARIABLES.iter())?[0].run)),
        }
    }

    /// `T(class)`, with the constant or static method that follows it.
    pub fn static_member(&mut self) -> Parsed<Kind> {
        self.advance();
        self.advance();
        let class = self.class()?;
        self.expect(")")?;
        if !self.eat(".") {
            return Ok(Kind::Literal(Object::Class(class.name).into()));
        }
        let name = self.word("the name of a static method or constant")?;
        let is_call = self.is_at("(");
        let is_getter = |member: &&Function| member.takes(0) && library::is_getter(member.name(), name.text);
        if let Some(getter) = class.statics.iter().find(is_getter).filter(|_| !is_call && name.text != "new") {
            return Ok(Kind::Call(getter, Vec::new()));
        }
        let members = class.statics.iter().filter(|member| member.is_call() == is_call && member.name() != "new");
        let what = if is_call { "static method" } else { "constant" };
        let prefix = format!("{}.", class.simple_name());
        let overloads = self.find(what, &prefix, name.text, name.span.clone(), members)?;
        self.call(&overloads, name.span.start).map(|(function, arguments)| Kind::Call(function, arguments))
    }

    pub fn constructor(&mut self) -> Parsed<Kind> {
        let start = self.advance().span.start;
        let class = self.class()?;
        let overloads: Vec<_> = class.statics.iter().filter(|member| member.name() == "new").collect();
        if self.is_at("[") {
            return Err(self.fault("arrays cannot be created", start..self.end(), "write a list, as in {1, 2}"));
        } else if overloads.is_empty() {
            let message = format!("new {} is not supported", class.simple_name());
            return Err(self.fault(message, start..self.end(), SEE_REFERENCE));
        }
        self.call(&overloads, start).map(|(function, arguments)| Kind::Call(function, arguments))
    }

    fn class(&mut self) -> Parsed<&'static Class> {
        let start = self.start();
        let mut parts = vec![self.word("the name of a class")?.text];
        while self.eat(".") {
            parts.push(self.word("the name of a class")?.text);
        }
        let name = parts.join(".");
        let classes = || CLASSES.iter().copied().flatten();
        classes().find(|class| class.name == name || class.simple_name() == name).ok_or_else(|| {
            let meant = did_you_mean(parts[parts.len() - 1], classes().map(Class::simple_name));
            let meant = classes().find(|class| Some(class.simple_name()) == meant).map(|class| class.name);
            self.unknown(format!("the class {name} is not supported"), start..self.end(), meant.map(str::to_owned))
        })
    }

    /// The entries with this name, of which there is at least one.
    fn find(
        &self,
        what: &str,
        prefix: &str,
        name: &str,
        span: Range<usize>,
        known: impl Iterator<Item = &'static Function> + Clone,
    ) -> Parsed<Vec<&'static Function>> {
        let found: Vec<_> = known.clone().filter(|function| function.name() == name).collect();
        if found.is_empty() {
            let meant = did_you_mean(name, known.map(Function::name)).map(|meant| format!("{prefix}{meant}"));
            return Err(self.unknown(format!("the {what} {prefix}{name} is not supported"), span, meant));
        }
        Ok(found)
    }

    fn unknown(&self, message: String, span: Range<usize>, meant: Option<String>) -> Box<Diagnostic> {
        let help = meant.map_or(SEE_REFERENCE.to_owned(), |meant| format!("did you mean {meant}? {SEE_REFERENCE}"));
        self.fault(message, span, &*help)
    }

    /// The arguments, and the first of `overloads` that takes that many.
    fn call(&mut self, overloads: &[&'static Function], start: usize) -> Parsed<(&'static Function, Vec<Node>)> {
        let mut arguments = self.arguments()?;
        let Some(function) = overloads.iter().find(|function| function.takes(arguments.len())) else {
            let mut signatures: Vec<_> = overloads.iter().map(|function| function.signature).collect();
            signatures.sort_unstable();
            signatures.dedup();
            let help = format!("write {}", signatures.join(" or "));
            let message = format!("{} is not supported with this number of arguments", overloads[0].name());
            return Err(self.fault(message, start..self.end(), &*help));
        };
        // `String.format` may take a locale before its template.
        let is_constant = |node: &Node| matches!(node.kind, Kind::Call(function, _) if !function.is_call());
        let skipped = usize::from(function.signature.starts_with("format(template") && is_constant(&arguments[0]));
        function
            .parameters()
            .zip(&mut arguments[skipped..])
            .try_for_each(|(name, argument)| self.compile(name, argument))?;
        Ok((function, arguments))
    }
}
