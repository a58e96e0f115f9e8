//! Expressions over a group of records, as Spring's aggregator has them.

use std::fmt;

use leat_core::Message;
use leat_core::options::FromOption;

use crate::eval::Scope;
use crate::syntax::Root;
use crate::{EvalError, Expression, Value, message};

/// In the order of their slots.
#[derive(Clone, Copy)]
pub(crate) enum Member {
    Size,
    SequenceSize,
    GroupId,
    One,
    Messages,
}

/// The tokens of each bare name. The first that matches counts.
pub(crate) const MEMBERS: &[(&[&str], Member)] = &[
    (&["size", "(", ")"], Member::Size),
    (&["messages", ".", "size", "(", ")"], Member::Size),
    (&["getMessages", "(", ")", ".", "size", "(", ")"], Member::Size),
    (&["sequenceSize"], Member::SequenceSize),
    (&["getSequenceSize", "(", ")"], Member::SequenceSize),
    (&["groupId"], Member::GroupId),
    (&["getGroupId", "(", ")"], Member::GroupId),
    (&["one"], Member::One),
    (&["getOne", "(", ")"], Member::One),
    (&["messages"], Member::Messages),
    (&["getMessages", "(", ")"], Member::Messages),
];

pub struct Group<'a> {
    pub id: &'a [u8],
    pub size: usize,
    /// 0 if its records have none.
    pub sequence_size: i64,
    /// They may be left out unless the expression [reads them](GroupExpression::reads_messages).
    pub messages: &'a [Message],
    /// What `#key` and `#timestamp` are taken from.
    pub last: &'a Message,
}

impl<'a> Group<'a> {
    /// The list of its payloads, each as JSON if it is that.
    pub fn payloads(&self) -> Result<Value<'a>, EvalError> {
        self.messages.iter().map(message::payload_as_json).collect::<Result<Vec<_>, _>>().map(Value::list)
    }
}

/// Its root is the list of the group's messages.
#[derive(Clone)]
pub struct GroupExpression(Expression);

impl GroupExpression {
    pub fn reads_messages(&self) -> bool {
        self.0.reads_payload()
    }

    pub fn evaluate<'a>(&'a self, group: &Group<'a>) -> Result<Value<'a>, EvalError> {
        let messages = Value::list(group.messages.iter().map(Value::Message));
        let slots = vec![
            Value::Int(group.size.try_into().unwrap_or(i32::MAX)),
            Value::Int(group.sequence_size.try_into().unwrap_or(i32::MAX)),
            str::from_utf8(group.id).map_or(Value::Bytes(group.id.into()), Value::from),
            group.messages.first().map_or(Value::Null, Value::Message),
            messages.clone(),
        ];
        let tree = &self.0.0;
        let scope = Scope::with_root_and_slots(messages, group.last, slots);
        scope.run(&tree.node).map_err(|error| error.quoting(&tree.source))
    }
}

impl FromOption for GroupExpression {
    fn from_option(text: &str) -> Result<Self, String> {
        Expression::parse_for(Root::Group, text).map(Self).map_err(|diagnostic| diagnostic.to_string())
    }
}

impl fmt::Display for GroupExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
