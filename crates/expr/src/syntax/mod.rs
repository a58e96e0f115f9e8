//! From text to a tree in which every method, function and class is resolved.

mod aggregates;
mod lexer;
mod names;
mod parser;

use std::cmp::Ordering;
use std::ops::Range;

pub use aggregates::{AggregateCall, Fold, Percent};
use leat_core::Diagnostic;

use crate::library::{Function, Method, Run};
use crate::number::Arithmetic;
use crate::{Value, limits};

/// What the bare names of an expression belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Message,
    MessageOrPayload,
    Value,
    /// A map that has exactly these names.
    Fields(&'static [&'static str]),
    /// A list of messages, with the bare names of Spring's `MessageGroup`.
    Group,
}

pub struct Tree {
    pub source: String,
    pub node: Node,
    pub reads: Reads,
    /// What is allowed, but is seldom what its author meant.
    pub warnings: Vec<Diagnostic>,
    /// In an aggregation, the calls whose results are the slots of `node`.
    pub aggregates: Vec<AggregateCall>,
}

/// The parts of a record that an expression may look at.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Reads {
    pub payload: bool,
    pub key: bool,
    /// Headers, or the timestamp.
    pub metadata: bool,
}

impl Reads {
    pub const ALL: Self = Self { payload: true, key: true, metadata: true };
}

pub struct Node {
    pub kind: Kind,
    pub span: Range<usize>,
}

impl Node {
    pub fn as_string(&self) -> Option<&str> {
        if let Kind::Literal(Value::Text(text)) = &self.kind { Some(text) } else { None }
    }

    /// The name, if it is one field of the payload.
    pub fn as_field(&self) -> Option<&str> {
        <[_; 1]>::try_from(self.as_path()?).ok().map(|[name]| name)
    }

    /// The names, if it is a field of the payload, or a field of that, and so on.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        let Kind::Path(first, steps) = &self.kind else { return None };
        let names = steps.iter().map(|step| match &step.action {
            Action::Property(name, _) => Some(&**name),
            Action::Index(index) => index.as_string(),
            _ => None,
        });
        matches!(first.kind, Kind::Payload).then(|| names.collect())?
    }
}

/// Runs of operators and of steps are flat lists, so a long expression is not a deep one.
pub enum Kind {
    Literal(Value<'static>),
    Payload,
    Root,
    /// The element in a selection, a projection or an [`Edit`](crate::Edit) of each element, and the root elsewhere.
    This,
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Call(&'static Function, Vec<Node>),
    Variable(Run),
    /// A value that the caller supplies: `#other`, `#acc`, or the result of an aggregate function.
    Slot(usize),
    Path(Box<Node>, Vec<Step>),
    Prefix(Prefix, Box<Node>),
    Infix(Box<Node>, Vec<(Infix, Node)>),
    /// The condition, and the two outcomes.
    Ternary(Box<[Node; 3]>),
    Elvis(Box<[Node; 2]>),
}

pub struct Step {
    pub action: Action,
    /// Written `?.`: null gives null.
    pub is_null_safe: bool,
    pub end: usize,
}

pub enum Action {
    /// A name, and the methods that can stand for it, such as `getBytes()` for `bytes`.
    Property(String, Method),
    Method(Method, Vec<Node>),
    Index(Node),
    /// `[name]`, which is a key to a map, and to a list a property of the root.
    IndexByName(String),
    Project(Node),
    Select(Selection, Node),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    All,
    First,
    Last,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    Not,
    Minus,
    Plus,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Infix {
    Or,
    And,
    Equal,
    NotEqual,
    /// `<` and `>`.
    Is(Ordering),
    /// `>=` and `<=`.
    IsNot(Ordering),
    Matches,
    Between,
    InstanceOf,
    Arithmetic(Arithmetic),
}

pub fn parse(text: &str, root: Root) -> Result<Tree, Diagnostic> {
    parser(text, root)?.tree()
}

/// Parses an expression over a message that has these further variables, or else aggregate functions.
pub fn parse_with(text: &str, slots: &'static [&'static str], is_aggregation: bool) -> Result<Tree, Diagnostic> {
    let mut parser = parser(text, Root::Message)?;
    parser.slots = slots;
    parser.aggregates = is_aggregation.then(Vec::new);
    parser.tree()
}

/// Valid source, with space left only between two words or literals.
pub fn canonical(source: &str) -> String {
    let (mut text, mut follows_word) = (String::new(), false);
    for token in lexer::tokens(source).unwrap_or_default() {
        let is_word = matches!(token.kind, lexer::TokenKind::Word | lexer::TokenKind::Literal(_));
        text.extend([if is_word && follows_word { " " } else { "" }, token.text]);
        follows_word = is_word;
    }
    text
}

fn parser(text: &str, root: Root) -> Result<parser::Parser<'_>, Diagnostic> {
    if let Some((end, _)) = text.char_indices().nth(limits::EXPRESSION_LENGTH) {
        let message = format!("the expression is longer than {} characters", limits::EXPRESSION_LENGTH);
        return Err(Diagnostic::new(message, text, end..text.len()));
    }
    parser::Parser::new(text, root)
}
