//! Walks the tree for one record.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use leat_core::json::Field;
use leat_core::{Decimal, Message, change, did_you_mean};
use smallvec::SmallVec;

use crate::compare::{are_equal, conversion_hint, equals, order};
use crate::error::{EvalError, Result, fail};
use crate::library::{self, Call, Run};
use crate::number::{Arithmetic, Number};
use crate::pattern::Pattern;
use crate::syntax::{Action, Infix, Kind, Node, Prefix, Selection, Step};
use crate::value::check_size;
use crate::{Value, access, decimal, json, limits, message};

/// One evaluation: the record, what has been learnt about it so far, and the work that is left.
pub struct Scope<'a> {
    pub message: &'a Message,
    root: Value<'a>,
    payload: OnceCell<Result<Value<'a>>>,
    /// The names and values at the top of a JSON payload, so that it is scanned once however many are read.
    members: OnceCell<Vec<Field<'a>>>,
    work_left: Cell<usize>,
    pub has_missed_a_field: Cell<bool>,
    pub slots: Vec<Value<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(root: Value<'a>, message: &'a Message) -> Self {
        Self {
            message,
            root,
            payload: OnceCell::new(),
            members: OnceCell::new(),
            work_left: limits::WORK_BYTES.into(),
            has_missed_a_field: Cell::new(false),
            slots: Vec::new(),
        }
    }

    pub fn with_slots(message: &'a Message, slots: Vec<Value<'a>>) -> Self {
        Self::with_root_and_slots(Value::Message(message), message, slots)
    }

    pub fn with_root_and_slots(root: Value<'a>, message: &'a Message, slots: Vec<Value<'a>>) -> Self {
        Self { slots, ..Self::new(root, message) }
    }

    pub fn run(&self, node: &'a Node) -> Result<Value<'a>> {
        match (self.eval(node, &self.root), &node.kind) {
            // The record's headers go on saying which fields are unavailable, so a copy under the same name is safe.
            (Err(_), Kind::Map(entries)) if !change::unavailable(&self.message.record).is_empty() => {
                self.map(entries, &self.root, &change::unavailable(&self.message.record))
            }
            (outcome, _) => outcome,
        }
    }

    pub fn payload(&self) -> Result<Value<'a>> {
        self.payload.get_or_init(|| message::payload(self.message)).clone()
    }

    /// The value of a field that is not there.
    pub fn missing(&self) -> Value<'a> {
        self.has_missed_a_field.set(true);
        Value::Null
    }

    pub fn has_read_payload(&self) -> bool {
        self.payload.get().is_some()
    }

    pub fn is_payload(&self, text: &str) -> bool {
        self.message.record.value.as_deref().is_some_and(|payload| std::ptr::eq(payload, text.as_bytes()))
    }

    /// A member of the JSON object that `document` holds.
    pub fn field(&self, document: &Cow<'a, str>, name: &str) -> Result<Option<Value<'a>>> {
        let text = match document {
            Cow::Borrowed(text) if self.is_payload(text) => *text,
            _ => return self.spend(document.len()).and_then(|()| json::field(document, name)),
        };
        let members = self.members(text)?;
        let found = members.iter().rfind(|(key, _)| key == name).map(|(_, raw)| *raw);
        self.spend(members.len() + found.map_or(0, str::len))?;
        if found.is_none() && change::unavailable(&self.message.record).iter().any(|field| field == name) {
            return Err(unavailable(name));
        }
        found.map(|raw| json::decode(document, raw)).transpose()
    }

    /// Those of the JSON object that is the payload.
    pub fn members(&self, payload: &'a str) -> Result<&[Field<'a>]> {
        if let Some(members) = self.members.get() {
            return Ok(members);
        }
        let mut members = Vec::with_capacity(16);
        json::scan(payload, |name, raw| members.push((name, raw)))?;
        Ok(self.members.get_or_init(|| members))
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        match self.work_left.get().checked_sub(bytes) {
            Some(left) => {
                self.work_left.set(left);
                Ok(())
            }
            None => fail!("the expression reads or builds over {} GiB for this record", limits::WORK_BYTES >> 30),
        }
    }

    /// Counts `value` into a collection that has `size` bytes so far.
    pub fn grow(&self, size: &mut usize, value: &Value) -> Result<()> {
        let weight = value.weight(1)? + limits::ELEMENT_BYTES;
        *size += weight;
        check_size(*size).and_then(|()| self.spend(weight))
    }

    pub fn eval(&self, node: &'a Node, this: &Value<'a>) -> Result<Value<'a>> {
        let result = self.spend(limits::ELEMENT_BYTES).and_then(|()| match &node.kind {
            Kind::Literal(Value::Text(text)) => Ok(Value::Text(Cow::Borrowed(text))),
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Payload => self.payload(),
            Kind::Root => Ok(self.root.clone()),
            Kind::This => self.spend(this.extent()).map(|()| this.clone()),
            Kind::List(nodes) => self.list(nodes.iter().map(|node| self.eval(node, this))),
            Kind::Map(entries) => self.map(entries, this, &[]),
            Kind::Call(function, arguments) => self.call(function.run, Value::Null, arguments, this),
            Kind::Variable(run) => self.call(*run, Value::Null, &[], this),
            Kind::Slot(slot) => {
                let value = self.slots.get(*slot).unwrap_or(&Value::Null);
                self.spend(value.extent()).map(|()| value.clone())
            }
            Kind::Path(first, steps) => self.path(first, steps, this),
            Kind::Prefix(operator, operand) => prefix(*operator, self.eval(operand, this)?),
            Kind::Infix(first, rest) => self.operation(first, rest, this),
            Kind::Ternary(parts) => self.eval(&parts[if self.condition(&parts[0], this)? { 1 } else { 2 }], this),
            Kind::Elvis(parts) => self.elvis(parts, this),
        });
        result.map_err(|error| error.at(node.span.clone()))
    }

    fn condition(&self, node: &'a Node, this: &Value<'a>) -> Result<bool> {
        self.eval(node, this)?.to_bool().map_err(|error| error.at(node.span.clone()))
    }

    fn elvis(&self, [first, fallback]: &'a [Node; 2], this: &Value<'a>) -> Result<Value<'a>> {
        match self.eval(first, this)? {
            Value::Null => self.eval(fallback, this),
            Value::Text(text) if text.is_empty() => self.eval(fallback, this),
            value => Ok(value),
        }
    }

    fn list(&self, elements: impl Iterator<Item = Result<Value<'a>>>) -> Result<Value<'a>> {
        let mut size = 0;
        let counted = elements.map(|element| element.and_then(|value| self.grow(&mut size, &value).map(|()| value)));
        Ok(Value::List(Arc::new(counted.collect::<Result<_>>()?)))
    }

    /// It leaves out an entry that copies one of the `unavailable` fields under its own name.
    fn map(&self, entries: &'a [(Node, Node)], this: &Value<'a>, unavailable: &[String]) -> Result<Value<'a>> {
        let (mut pairs, mut size) = (Vec::<(Value, Value)>::with_capacity(entries.len()), 0);
        for (key, value) in entries {
            if unavailable.iter().any(|name| [key.as_string(), value.as_field()] == [Some(&**name); 2]) {
                continue;
            }
            let (key, value) = (self.eval(key, this)?, self.eval(value, this)?);
            self.grow(&mut size, &key)?;
            self.grow(&mut size, &value)?;
            self.spend(pairs.len() * (key.extent() + 1))?;
            match pairs.iter_mut().find(|(earlier, _)| equals(earlier, &key) == Ok(true)) {
                Some(pair) => pair.1 = value,
                None => pairs.push((key, value)),
            }
        }
        Ok(Value::Map(Arc::new(pairs)))
    }

    fn call(&self, run: Run, target: Value<'a>, nodes: &'a [Node], this: &Value<'a>) -> Result<Value<'a>> {
        let (mut arguments, mut size) = (SmallVec::<[Value; 3]>::new(), 0);
        for node in nodes {
            let argument = self.eval(node, this)?;
            // `#jsonPath(payload, …)` pays for what it reads, which after the first time is little.
            if !matches!(&argument, Value::Text(text) if self.is_payload(text)) {
                self.grow(&mut size, &argument)?;
            }
            arguments.push(argument);
        }
        self.spend(target.extent())?;
        let result = run(&Call { scope: self, target, arguments: &arguments })?;
        let weight = result.weight(0)?;
        check_size(weight).and_then(|()| self.spend(weight)).map(|()| result)
    }

    fn path(&self, first: &'a Node, steps: &'a [Step], this: &Value<'a>) -> Result<Value<'a>> {
        let mut value = self.eval(first, this)?;
        for (done, step) in steps.iter().enumerate() {
            let is_null = value.is_null();
            if !(step.is_null_safe && is_null) {
                value = self.step(value, &step.action, this).map_err(|error| {
                    let slip = is_null.then(|| self.mistyped_name(first, &steps[..done], this)).flatten();
                    slip.unwrap_or(error).at(first.span.start..step.end)
                })?;
            }
        }
        Ok(value)
    }

    /// Where a path has given null because its last name is a slip, advice to write `?.` would only hide that.
    #[cold]
    fn mistyped_name(&self, first: &'a Node, steps: &'a [Step], this: &Value<'a>) -> Option<EvalError> {
        let (Step { action: Action::Property(name, _), .. }, before) = steps.split_last()? else { return None };
        let owner = match self.path(first, before, this).ok()? {
            text @ (Value::Text(_) | Value::Bytes(_)) => access::parse(self, &access::document(&text).ok()?).ok()?,
            other => other,
        };
        let fields = owner.entries().ok()??;
        let is_on_element = matches!(first.kind, Kind::This) && before.is_empty();
        let of_record = ["payload", "headers"].into_iter().filter(|_| is_on_element);
        let meant = did_you_mean(name, of_record.clone().chain(fields.iter().map(|(field, _)| field.as_str())))?;
        let is_a_field = fields.iter().any(|(field, _)| field == meant);
        let prefix = if is_a_field { "" } else { "#root." };
        (meant != name || !is_a_field)
            .then(|| EvalError::new(format!("there is no `{name}` here; did you mean {prefix}{meant}?")))
    }

    fn step(&self, target: Value<'a>, action: &'a Action, this: &Value<'a>) -> Result<Value<'a>> {
        match action {
            Action::Property(name, getter) => access::property(self, target, name, getter),
            Action::Method(method, arguments) => self.call(method.on(&target)?, target, arguments, this),
            Action::Index(index) => access::index(self, target, &self.eval(index, &self.root)?),
            Action::IndexByName(name) if target.is_list() => {
                let index = access::property(self, self.root.clone(), name, &library::Method::getter(name))?;
                access::index(self, target, &index)
            }
            Action::IndexByName(name) => access::index(self, target, &name.as_str().into()),
            Action::Project(node) => {
                let (elements, _) = access::iterate(self, target)?;
                self.list(elements.iter().map(|element| self.eval(node, element)))
            }
            Action::Select(selection, test) => self.select(target, *selection, test),
        }
    }

    fn select(&self, target: Value<'a>, selection: Selection, test: &'a Node) -> Result<Value<'a>> {
        let (elements, is_map) = access::iterate(self, target)?;
        let mut chosen = Vec::new();
        for element in elements {
            match self.eval(test, &element)? {
                Value::Bool(false) => continue,
                Value::Bool(true) if selection == Selection::Last => chosen = vec![element],
                Value::Bool(true) => chosen.push(element),
                other => return fail!("a selection needs true or false, found {}", other.describe()),
            }
            if selection == Selection::First {
                break;
            }
        }
        let pair = |entry| if let Value::Entry(pair) = entry { Some(Arc::unwrap_or_clone(pair)) } else { None };
        Ok(if is_map && (selection == Selection::All || !chosen.is_empty()) {
            Value::Map(Arc::new(chosen.into_iter().filter_map(pair).collect()))
        } else if selection == Selection::All {
            Value::list(chosen)
        } else {
            chosen.pop().unwrap_or(Value::Null)
        })
    }

    fn operation(&self, first: &'a Node, rest: &'a [(Infix, Node)], this: &Value<'a>) -> Result<Value<'a>> {
        let (mut left, mut end) = (self.eval(first, this)?, first.span.end);
        for (operator, node) in rest {
            left = if let Infix::Or | Infix::And = operator {
                let truth = left.to_bool().map_err(|error| error.at(first.span.start..end))?;
                Value::Bool(if truth == (*operator == Infix::Or) { truth } else { self.condition(node, this)? })
            } else {
                let right = self.eval(node, this)?;
                let written = Some(first).filter(|_| end == first.span.end);
                let result = refuse_text_as_number((&left, written), *operator, (&right, node));
                result
                    .and_then(|()| self.infix(left, *operator, &right))
                    .map_err(|error| error.at(first.span.start..node.span.end))?
            };
            end = node.span.end;
        }
        Ok(left)
    }

    fn infix(&self, left: Value<'a>, operator: Infix, right: &Value<'a>) -> Result<Value<'a>> {
        use std::cmp::Ordering::{Greater, Less};
        self.spend(left.weight(0)? + right.weight(0)?)?;
        let is_not = |other: &Value, excluded| Ok(order(&left, other)?.is_some_and(|order| order != excluded));
        let truth: Result<bool> = match operator {
            Infix::Arithmetic(operator) => {
                let result = arithmetic(left, operator, right)?;
                return self.spend(result.extent()).map(|()| result);
            }
            Infix::Or => Ok(left.to_bool()? || right.to_bool()?),
            Infix::And => Ok(left.to_bool()? && right.to_bool()?),
            Infix::Equal => are_equal(&left, right),
            Infix::NotEqual => are_equal(&left, right).map(|are_equal| !are_equal),
            Infix::Is(wanted) => Ok(order(&left, right)? == Some(wanted)),
            Infix::IsNot(excluded) => is_not(right, excluded),
            Infix::Matches if left.is_null() => fail!("cannot match null against a regular expression"),
            Infix::Matches => Pattern::of(self, right)?.matches(&left.to_argument()?),
            Infix::InstanceOf => library::is_instance(&left, right),
            Infix::Between => match right.items()?.as_deref().map(Vec::as_slice) {
                Some([low, high]) => Ok(is_not(low, Less)? && is_not(high, Greater)?),
                _ => fail!("`between` needs a list of two values, as in {{1, 5}}"),
            },
        };
        truth.map(Value::Bool)
    }
}

pub fn unavailable(field: &str) -> EvalError {
    EvalError::new(format!(
        "the change event leaves out the unchanged value of `{field}`. Set REPLICA IDENTITY FULL on the source table, \
         and have the row sent again"
    ))
}

/// Senders often put a number in quotes. Spring then repeats it for `*` and joins it for `+`, so that `"120.50" * 2` is
/// `120.50120.50`. Each operand comes with its node, except for a left one that is the result so far.
fn refuse_text_as_number(left: (&Value, Option<&Node>), operator: Infix, right: (&Value, &Node)) -> Result<()> {
    let is_number_in_a_field = |value: &Value, node: Option<&Node>| {
        let is_lookup = |step: &Step| !matches!(step.action, Action::Method(..));
        matches!(value, Value::Text(text) if Decimal::parse(text).is_some())
            && matches!(node.map(|node| &node.kind), Some(Kind::Path(_, steps)) if steps.iter().all(is_lookup))
    };
    let is_number = |value| Number::of(value).is_some();
    let other_way = match operator {
        Infix::Arithmetic(Arithmetic::Multiply)
            if matches!(left.0, Value::Text(_))
                && is_number(right.0)
                && !left.1.is_some_and(|node| matches!(node.kind, Kind::Literal(_))) =>
        {
            "to repeat it, call repeat(…)"
        }
        Infix::Arithmetic(Arithmetic::Add)
            if is_number(right.0) && is_number_in_a_field(left.0, left.1)
                || is_number(left.0) && is_number_in_a_field(right.0, Some(right.1)) =>
        {
            "to join them, start with '' +"
        }
        _ => return Ok(()),
    };
    let hint = conversion_hint(left.0, right.0);
    fail!("cannot calculate with {} and {}{hint}; {other_way}", left.0.describe(), right.0.describe())
}

fn prefix(operator: Prefix, operand: Value<'_>) -> Result<Value<'_>> {
    match (operator, Number::of(&operand)) {
        (Prefix::Not, _) => Ok(Value::Bool(!operand.to_bool()?)),
        (Prefix::Minus, _) if let Some(decimal) = operand.as_decimal() => Ok(decimal.negate().into()),
        (Prefix::Minus, Some(number)) => number.negate().map(Value::from),
        (Prefix::Plus, Some(_)) => Ok(operand),
        (_, None) => fail!("expected a number, found {}", operand.describe()),
    }
}

fn arithmetic<'a>(left: Value<'a>, operator: Arithmetic, right: &Value) -> Result<Value<'a>> {
    if let Some((left, right)) = decimal::operands(&left, right)? {
        return left.apply(operator, &right).map(Value::from);
    } else if let (Some(left), Some(right)) = (Number::of(&left), Number::of(right)) {
        return left.apply(operator, right).map(Value::from);
    }
    let join = |left: Cow<str>, right: &str| {
        check_size(left.len() + right.len()).map(|()| Value::from(left.into_owned() + right))
    };
    match (left, operator, right) {
        (Value::Text(left), Arithmetic::Add, _) => join(left, &right.to_argument()?),
        (left, Arithmetic::Add, Value::Text(right)) => join(left.to_argument()?, right),
        (Value::Text(text), Arithmetic::Multiply, Value::Int(count)) => library::repeat(&text, *count),
        (left, ..) => {
            fail!("cannot calculate with {} and {}{}", left.describe(), right.describe(), conversion_hint(&left, right))
        }
    }
}
