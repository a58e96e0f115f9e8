//! Spring's expression language, SpEL, over records. `docs/expressions.md` is the reference.
//!
//! [`syntax`] turns text into a tree in which every name is already resolved against the tables of [`library`].
//! [`eval`] walks that tree. Values borrow from the message, and JSON stays text until a part of it is asked for.

mod access;
mod aggregate;
mod compare;
mod decimal;
mod edit;
mod error;
mod eval;
mod group;
mod json;
mod json_path;
mod library;
mod limits;
mod message;
mod number;
mod object;
mod pattern;
mod print;
mod syntax;
#[cfg(test)]
mod tests;
mod time;
mod value;

use std::fmt;
use std::sync::Arc;

use leat_core::options::FromOption;
use leat_core::{Diagnostic, Message, secret};

pub use aggregate::{Accumulators, Aggregation};
pub use edit::Edit;
pub use error::EvalError;
use eval::Scope;
pub use group::{Group, GroupExpression};
pub use message::STRING_HEADER;
use syntax::{Reads, Root, Tree};
pub use value::Value;

/// A parsed expression. Cloning one is cheap, and it prints as it was written.
#[derive(Clone)]
pub struct Expression(Arc<Tree>);

impl Expression {
    /// Parses an expression whose root is the message: `payload`, `headers`, `#key`, `#timestamp`.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        Self::parse_for(Root::Message, text)
    }

    /// Parses an expression for [`Self::evaluate_on`]. Bare names belong to that root, so they are not checked.
    pub fn parse_on_value(text: &str) -> Result<Self, Diagnostic> {
        Self::parse_for(Root::Value, text)
    }

    /// As [`Self::parse_on_value`], for a root that is a map of these fields. Any other bare name is refused.
    pub fn parse_on_fields(text: &str, fields: &'static [&'static str]) -> Result<Self, Diagnostic> {
        Self::parse_for(Root::Fields(fields), text)
    }

    /// As [`Self::parse`], but a bare name that the message lacks (`address.city`) is a field of the payload.
    pub fn parse_with_bare_fields(text: &str) -> Result<Self, Diagnostic> {
        Self::parse_for(Root::MessageOrPayload, text)
    }

    /// Parses an expression for [`Self::evaluate_with_other`], which can also use `#other`.
    pub fn parse_with_other(text: &str) -> Result<Self, Diagnostic> {
        syntax::parse_with(text, &["other"], false).map(|tree| Self(Arc::new(tree)))
    }

    fn parse_for(root: Root, text: &str) -> Result<Self, Diagnostic> {
        syntax::parse(text, root).map(|tree| Self(Arc::new(tree)))
    }

    pub fn evaluate<'a>(&'a self, message: &'a Message) -> Result<Value<'a>, EvalError> {
        self.evaluate_on(Value::Message(message), message)
    }

    /// Evaluates with another root, such as a partition key. `#key` and `#timestamp` still come from `message`.
    pub fn evaluate_on<'a>(&'a self, root: Value<'a>, message: &'a Message) -> Result<Value<'a>, EvalError> {
        Scope::new(root, message).run(&self.0.node).map_err(|error| error.quoting(&self.0.source))
    }

    /// Evaluates with the payload of another record, or null, as `#other`.
    pub fn evaluate_with_other<'a>(
        &'a self,
        message: &'a Message,
        other: Option<&'a Message>,
    ) -> Result<Value<'a>, EvalError> {
        let slots = vec![other.map_or(Ok(Value::Null), message::payload)?];
        Scope::with_slots(message, slots).run(&self.0.node).map_err(|error| error.quoting(&self.0.source))
    }

    /// As it was given, with what placeholders gave. Messages use its `Display`, which conceals that.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The source without the space between its tokens, to tell whether two expressions are the same.
    pub fn canonical(&self) -> String {
        syntax::canonical(&self.0.source)
    }

    /// Whether it is written as a list or map, such as `{payload.a, payload.b}`. Others may give one too.
    pub fn is_list_or_map(&self) -> bool {
        matches!(self.0.node.kind, syntax::Kind::List(_) | syntax::Kind::Map(_))
    }

    /// Whether it is just `payload`.
    pub fn is_payload(&self) -> bool {
        matches!(self.0.node.kind, syntax::Kind::Payload)
    }

    /// The name, if it is just one field of the payload, as `payload.id` is.
    pub fn as_field(&self) -> Option<&str> {
        self.0.node.as_field()
    }

    /// The names, if it is a path such as `payload.customer.photo`.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        self.0.node.as_path()
    }

    /// If it is written as a map: the fields that it takes over from the payload under their own names, as
    /// `{id: payload.id, total: payload.total * 100}` does `id`. Sinks take `userId` and `user_id` for the same name.
    pub fn copied_fields(&self) -> Vec<String> {
        let syntax::Kind::Map(entries) = &self.0.node.kind else { return Vec::new() };
        // A name that is worked out, or given twice, may replace the field.
        let names = entries.iter().map(|(name, _)| name.as_string().map(leat_core::json::loose));
        let names: Vec<_> = names.collect::<Option<_>>().unwrap_or_default();
        let is_only = |name: &String| names.iter().filter(|other| *other == name).count() == 1;
        let copied = names.iter().zip(entries).filter_map(|(name, (_, value))| {
            value.as_field().filter(|field| leat_core::json::loose(field) == *name && is_only(name))
        });
        copied.map(str::to_owned).collect()
    }

    /// True if it reads nothing of the record, as `'http://x'` does not. It may still read the clock.
    pub fn is_constant(&self) -> bool {
        self.0.reads == Reads::default()
    }

    pub fn reads_payload(&self) -> bool {
        self.0.reads.payload
    }

    /// Whether the payload is all that it goes by, so that whatever it gives for a tombstone says nothing about it.
    pub fn needs_payload(&self) -> bool {
        self.0.reads == Reads { payload: true, ..Reads::default() }
    }

    /// Its value for every record with this one's key, if the key is all that it takes to find it.
    pub fn evaluate_by_key<'a>(&'a self, message: &'a Message) -> Option<Value<'a>> {
        let scope = Scope::new(Value::Message(message), message);
        scope.run(&self.0.node).ok().filter(|_| !self.0.reads.metadata && !scope.has_read_payload())
    }

    /// Whether it looks for a field or header that this record does not have. One that is there and null does not count.
    pub fn misses_a_field(&self, message: &Message) -> bool {
        let scope = Scope::new(Value::Message(message), message);
        scope.run(&self.0.node).is_ok() && scope.has_missed_a_field.get()
    }

    /// The text, if the whole expression is one string.
    pub fn as_string(&self) -> Option<&str> {
        self.0.node.as_string()
    }

    /// What is allowed in it, but is seldom what its author meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }
}

impl FromOption for Expression {
    fn from_option(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|diagnostic| diagnostic.to_string())
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&secret::mask_urls(&secret::conceal(&self.0.source)))
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.to_string()).finish()
    }
}
