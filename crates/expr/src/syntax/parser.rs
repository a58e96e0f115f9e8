//! SpEL's grammar, a function per rule.

use std::cmp::Ordering::{Greater, Less};
use std::ops::Range;

use leat_core::Diagnostic;

use super::lexer::{Token, TokenKind, tokens};
use super::{Action, AggregateCall, Infix, Kind, Node, Prefix, Reads, Root, Selection, Step, Tree};
use crate::library::{self, Method};
use crate::number::Arithmetic::{Add, Divide, Multiply, Power, Remainder, Subtract};
use crate::{Value, limits};

pub type Parsed<T> = Result<T, Box<Diagnostic>>;

/// The spellings of each operator, and how tightly it binds. Words match in any case.
const OPERATORS: &[(&[&str], u8, Infix)] = &[
    (&["||", "or"], 1, Infix::Or),
    (&["&&", "and"], 2, Infix::And),
    (&["==", "eq"], COMPARISON, Infix::Equal),
    (&["!=", "ne"], COMPARISON, Infix::NotEqual),
    (&["<", "lt"], COMPARISON, Infix::Is(Less)),
    (&[">", "gt"], COMPARISON, Infix::Is(Greater)),
    (&["<=", "le"], COMPARISON, Infix::IsNot(Greater)),
    (&[">=", "ge"], COMPARISON, Infix::IsNot(Less)),
    (&["matches"], COMPARISON, Infix::Matches),
    (&["between"], COMPARISON, Infix::Between),
    (&["instanceof"], COMPARISON, Infix::InstanceOf),
    (&["+"], 4, Infix::Arithmetic(Add)),
    (&["-"], 4, Infix::Arithmetic(Subtract)),
    (&["*"], 5, Infix::Arithmetic(Multiply)),
    (&["/", "div"], 5, Infix::Arithmetic(Divide)),
    (&["%", "mod"], 5, Infix::Arithmetic(Remainder)),
    (&["^"], POWER, Infix::Arithmetic(Power)),
];
const COMPARISON: u8 = 3;
const POWER: u8 = 6;

pub struct Parser<'t> {
    pub source: &'t str,
    pub root: Root,
    /// Inside a selection or projection, where bare names belong to the element.
    pub is_on_element: bool,
    pub reads: Reads,
    pub warnings: Vec<Diagnostic>,
    /// The names of the further variables at this point.
    pub slots: &'static [&'static str],
    /// The aggregate calls so far. `None` where there can be none, as inside one.
    pub aggregates: Option<Vec<AggregateCall>>,
    tokens: Vec<Token<'t>>,
    next: usize,
    depth: usize,
}

impl<'t> Parser<'t> {
    pub fn new(source: &'t str, root: Root) -> Result<Self, Diagnostic> {
        let tokens = tokens(source)?;
        Ok(Self {
            source,
            root,
            is_on_element: false,
            reads: Reads::default(),
            warnings: Vec::new(),
            slots: &[],
            aggregates: None,
            tokens,
            next: 0,
            depth: 0,
        })
    }

    pub fn tree(mut self) -> Result<Tree, Diagnostic> {
        let node = self.expression().map_err(|fault| *fault)?;
        match self.peek(0).kind {
            TokenKind::End => Ok(Tree {
                source: self.source.to_owned(),
                node,
                reads: self.reads,
                warnings: self.warnings,
                aggregates: self.aggregates.unwrap_or_default(),
            }),
            _ => Err(*self.unexpected("an operator or the end")),
        }
    }

    pub fn expression(&mut self) -> Parsed<Node> {
        self.nested(|parser| {
            let start = parser.start();
            let first = parser.operation(0)?;
            let kind = if parser.eat("?:") {
                Kind::Elvis(Box::new([first, parser.expression()?]))
            } else if parser.eat("?") {
                let yes = parser.expression()?;
                parser.expect(":")?;
                Kind::Ternary(Box::new([first, yes, parser.expression()?]))
            } else {
                return Ok(first);
            };
            Ok(parser.node(start, kind))
        })
    }

    /// Operators that bind more tightly than `floor`. Each binds no more tightly than the one before it, since a
    /// tighter one would have gone into that one's right side, so they apply from left to right.
    fn operation(&mut self, floor: u8) -> Parsed<Node> {
        let start = self.start();
        let first = self.unary()?;
        let (mut rest, mut previous) = (Vec::new(), 0);
        while let Some((level, operator)) = self.operator().filter(|(level, _)| *level > floor) {
            if level == previous && matches!(level, COMPARISON | POWER) {
                return Err(self.fault("this operator does not chain", self.peek(0).span.clone(), "add parentheses"));
            }
            self.advance();
            let mut right = self.nested(|parser| parser.operation(level))?;
            if operator == Infix::Matches {
                self.compile("regex", &mut right)?;
            }
            rest.push((operator, right));
            previous = level;
        }
        Ok(if rest.is_empty() { first } else { self.node(start, Kind::Infix(Box::new(first), rest)) })
    }

    fn operator(&self) -> Option<(u8, Infix)> {
        let (_, level, operator) = OPERATORS.iter().find(|(names, ..)| names.iter().any(|name| self.is_at(name)))?;
        Some((*level, *operator))
    }

    fn unary(&mut self) -> Parsed<Node> {
        let start = self.start();
        let prefixes = [("!", Prefix::Not), ("not", Prefix::Not), ("-", Prefix::Minus), ("+", Prefix::Plus)];
        let Some((_, prefix)) = prefixes.into_iter().find(|(name, _)| self.eat(name)) else { return self.path() };
        let operand = self.nested(Self::unary)?;
        Ok(self.node(start, Kind::Prefix(prefix, Box::new(operand))))
    }

    fn path(&mut self) -> Parsed<Node> {
        let start = self.start();
        let mut steps = Vec::new();
        let mut first = self.primary(&mut steps)?;
        if self.peek(1).text == "formatted" && self.peek(2).text == "(" {
            self.compile("template", &mut first)?;
        }
        loop {
            let is_null_safe = self.eat("?.");
            let action = if self.is_at("[") {
                self.index()?
            } else if is_null_safe || self.eat(".") {
                self.member()?
            } else {
                break;
            };
            steps.push(Step { action, is_null_safe, end: self.end() });
        }
        Ok(if steps.is_empty() { first } else { self.node(start, Kind::Path(Box::new(first), steps)) })
    }

    /// The start of a path. A bare name is a step from an unwritten target, and goes into `steps`.
    fn primary(&mut self, steps: &mut Vec<Step>) -> Parsed<Node> {
        let start = self.start();
        let words = [("true", Value::Bool(true)), ("false", Value::Bool(false)), ("null", Value::Null)];
        let kind = if let TokenKind::Literal(value) = self.peek(0).kind.clone() {
            self.advance();
            Kind::Literal(value)
        } else if let Some((_, value)) = words.into_iter().find(|(word, _)| self.eat(word)) {
            Kind::Literal(value)
        } else if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            inner.kind
        } else if self.eat("{") {
            self.collection()?
        } else if self.eat("#") {
            self.variable_or_function(start)?
        } else if self.peek(0).text == "T" && self.peek(1).text == "(" {
            self.static_member()?
        } else if self.is_at("new") && matches!(self.peek(1).kind, TokenKind::Word) {
            self.constructor()?
        } else if self.eat("@") || self.eat("&") {
            let name = self.advance();
            let message = format!("{} is a Spring bean, and Leat has none", &self.source[start..name.span.end]);
            return Err(self.fault(message, start..name.span.end, "write out its value, or pass it as ${VARIABLE}"));
        } else if matches!(self.peek(0).kind, TokenKind::Word)
            || ["[", "?[", "![", "^[", "$["].contains(&self.peek(0).text)
        {
            return self.bare(steps);
        } else {
            return Err(self.unexpected("a value"));
        };
        Ok(self.node(start, kind))
    }

    fn bare(&mut self, steps: &mut Vec<Step>) -> Parsed<Node> {
        let name = self.peek(0).clone();
        if let Some(kind) = self.member_of_group()? {
            return Ok(self.node(name.span.start, kind));
        }
        let kind = self.owner_of(&name)?;
        if matches!(kind, Kind::Payload) && name.text == "payload" {
            self.advance();
        } else {
            let action = if self.is_at("[") { self.index()? } else { self.member()? };
            steps.push(Step { action, is_null_safe: false, end: self.end() });
        }
        Ok(Node { kind, span: name.span })
    }

    /// What follows a dot.
    fn member(&mut self) -> Parsed<Action> {
        let selections = [("?[", Selection::All), ("^[", Selection::First), ("$[", Selection::Last)];
        if let Some((_, selection)) = selections.into_iter().find(|(open, _)| self.eat(open)) {
            return Ok(Action::Select(selection, self.bracketed(true)?));
        } else if self.eat("![") {
            return Ok(Action::Project(self.bracketed(true)?));
        }
        let name = self.word("a name")?;
        if self.is_at("(") {
            self.method(&name)
        } else {
            Ok(Action::Property(name.text.to_owned(), Method::getter(name.text)))
        }
    }

    fn index(&mut self) -> Parsed<Action> {
        self.advance();
        if self.is_at_name_before("]") {
            let name = self.advance().text.to_owned();
            self.reads.payload |= name == "payload" || self.root != Root::Message;
            self.advance();
            return Ok(Action::IndexByName(name));
        }
        // Even inside a projection, Spring evaluates an index against the root.
        self.bracketed(false).map(Action::Index)
    }

    fn bracketed(&mut self, is_on_element: bool) -> Parsed<Node> {
        let outer = std::mem::replace(&mut self.is_on_element, is_on_element);
        let node = self.expression()?;
        self.is_on_element = outer;
        self.expect("]").map(|()| node)
    }

    /// An inline list or map, after its `{`.
    fn collection(&mut self) -> Parsed<Kind> {
        if self.eat("}") {
            return Ok(Kind::List(Vec::new()));
        } else if self.eat(":") {
            return self.expect("}").map(|()| Kind::Map(Vec::new()));
        }
        let mut keys = vec![self.key()?];
        if !self.is_at(":") {
            while self.eat(",") {
                keys.push(self.expression()?);
            }
            return self.expect("}").map(|()| Kind::List(keys));
        }
        let mut values = Vec::new();
        loop {
            self.expect(":")?;
            values.push(self.expression()?);
            if !self.eat(",") {
                return self.expect("}").map(|()| Kind::Map(keys.into_iter().zip(values).collect()));
            }
            keys.push(self.key()?);
        }
    }

    /// A name before a colon stands for itself.
    fn key(&mut self) -> Parsed<Node> {
        if !self.is_at_name_before(":") {
            return self.expression();
        }
        let name = self.advance();
        Ok(Node { kind: Kind::Literal(name.text.to_owned().into()), span: name.span })
    }

    pub fn arguments(&mut self) -> Parsed<Vec<Node>> {
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return Err(self.unexpected("`,` or `)`"));
            }
            arguments.push(self.expression()?);
        }
        Ok(arguments)
    }

    /// Compiles a literal regular expression, JSON path or date pattern now, once.
    pub fn compile(&self, parameter: &str, argument: &mut Node) -> Parsed<()> {
        if let Kind::Literal(Value::Text(text)) = &argument.kind
            && let Some(compiled) = library::compile(parameter, text)
        {
            let object = compiled.map_err(|error| self.fault(error.to_string(), argument.span.clone(), None))?;
            argument.kind = Kind::Literal(object.into());
        }
        Ok(())
    }

    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        if self.depth == limits::EXPRESSION_DEPTH {
            let message = format!("the expression is nested more than {} levels deep", limits::EXPRESSION_DEPTH);
            return Err(self.fault(message, self.peek(0).span.clone(), None));
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    pub fn peek(&self, ahead: usize) -> &Token<'t> {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn advance(&mut self) -> Token<'t> {
        let token = self.peek(0).clone();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn is_at(&self, text: &str) -> bool {
        self.peek(0).text.eq_ignore_ascii_case(text)
    }

    fn is_at_name_before(&self, symbol: &str) -> bool {
        matches!(self.peek(0).kind, TokenKind::Word)
            && self.peek(1).text == symbol
            && !["true", "false", "null"].iter().any(|word| self.is_at(word))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.is_at(text);
        self.next += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn word(&mut self, what: &str) -> Parsed<Token<'t>> {
        if matches!(self.peek(0).kind, TokenKind::Word) { Ok(self.advance()) } else { Err(self.unexpected(what)) }
    }

    pub fn start(&self) -> usize {
        self.peek(0).span.start
    }

    /// Where the last token that was taken ends.
    pub fn end(&self) -> usize {
        self.tokens[self.next.saturating_sub(1)].span.end
    }

    fn node(&self, start: usize, kind: Kind) -> Node {
        Node { kind, span: start..self.end() }
    }

    fn unexpected(&self, expected: &str) -> Box<Diagnostic> {
        let token = self.peek(0);
        let help = match token.text {
            "=" => Some("to compare, write ==; an expression cannot assign"),
            "++" | "--" => Some("an expression cannot change a value; write + 1 or - 1"),
            "&" => Some("write && or `and`"),
            _ => None,
        };
        let found = if token.text.is_empty() { "the end".to_owned() } else { format!("`{}`", token.text) };
        self.fault(format!("expected {expected}, found {found}"), token.span.clone(), help)
    }

    pub fn fault<'h>(
        &self,
        message: impl Into<String>,
        span: Range<usize>,
        help: impl Into<Option<&'h str>>,
    ) -> Box<Diagnostic> {
        Box::new(Diagnostic::new(message, self.source, span).with_help(help.into().map(str::to_owned)))
    }
}
