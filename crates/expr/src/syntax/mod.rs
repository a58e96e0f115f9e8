//! From text to a tree in which every method, function and class is resolved.

mod lexer;
mod names;
mod parser;

use std::cmp::Ordering;
use std::ops::Range;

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
}

pub struct Tree {
    pub source: String,
    pub node: Node,
    pub reads_record: bool,
}

pub struct Node {
    pub kind: Kind,
    pub span: Range<usize>,
}

/// Runs of operators and of steps are flat lists, so a long expression is not a deep one.
pub enum Kind {
    Literal(Value<'static>),
    Payload,
    Root,
    /// The element in a selection or projection, and the root elsewhere.
    This,
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Call(&'static Function, Vec<Node>),
    Variable(Run),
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
    if let Some((end, _)) = text.char_indices().nth(limits::EXPRESSION_LENGTH) {
        let message = format!("the expression is longer than {} characters", limits::EXPRESSION_LENGTH);
        return Err(Diagnostic::new(message, text, end..text.len()));
    }
    parser::Parser::new(text, root)?.tree()
}
