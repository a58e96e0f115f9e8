//! The names that only a stateful app has: aggregate functions, `#acc` and `#other`.

use std::ops::Range;

use super::Node;
use super::parser::{Parsed, Parser};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    Reduce,
}

pub struct AggregateCall {
    pub fold: Fold,
    pub arguments: Vec<Node>,
    pub span: Range<usize>,
}

const FOLDS: [(&str, Fold); 8] = [
    ("count", Fold::Count),
    ("sum", Fold::Sum),
    ("avg", Fold::Avg),
    ("min", Fold::Min),
    ("max", Fold::Max),
    ("first", Fold::First),
    ("last", Fold::Last),
    ("reduce", Fold::Reduce),
];

/// The variables of `#reduce`'s initial value, its step, and its merging of two sessions.
const REDUCE_SLOTS: [&[&str]; 3] = [&[], &["acc"], &["acc", "other"]];

impl Parser<'_> {
    /// The slot of what follows `#`, if it is a value that the caller supplies.
    pub fn supplied(&mut self, name: &str, span: Range<usize>) -> Parsed<Option<usize>> {
        let fold = FOLDS.iter().find(|(known, _)| *known == name);
        let place = match (fold, name) {
            (Some((_, fold)), _) if self.aggregates.is_some() => return self.aggregate(name, *fold, span).map(Some),
            (Some(_), _) => "the --expression of `aggregate`, outside other aggregate functions",
            _ if self.slots.contains(&name) => return Ok(self.slots.iter().position(|slot| *slot == name)),
            (_, "acc") => "#reduce, after its initial value",
            (_, "other") => "the --expression of `join`, and the third argument of #reduce",
            _ => return Ok(None),
        };
        Err(self.fault(format!("#{name} cannot be used here"), span, &*format!("it belongs in {place}")))
    }

    fn aggregate(&mut self, name: &str, fold: Fold, span: Range<usize>) -> Parsed<usize> {
        let mut calls = self.aggregates.take().unwrap_or_default();
        // The arguments are read from each record, even where the call stands in a projection.
        let was_on_element = std::mem::take(&mut self.is_on_element);
        let mut arguments = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            self.slots = REDUCE_SLOTS.get(arguments.len()).filter(|_| fold == Fold::Reduce).unwrap_or(&REDUCE_SLOTS[0]);
            arguments.push(self.expression()?);
        }
        (self.slots, self.is_on_element) = (&[], was_on_element);

        let span = span.start..self.end();
        let (counts, signature) = match fold {
            Fold::Count => (0..=1, "#count() or #count(x)".to_owned()),
            Fold::Reduce => (2..=3, "#reduce(initial, step) or #reduce(initial, step, merge)".to_owned()),
            _ => (1..=1, format!("#{name}(x)")),
        };
        if !counts.contains(&arguments.len()) {
            let message = format!("#{name} does not take this number of arguments");
            return Err(self.fault(message, span, &*format!("write {signature}")));
        }
        let text = |span: &Range<usize>| super::canonical(&self.source[span.clone()]);
        let slot = calls.iter().position(|call| text(&call.span) == text(&span)).unwrap_or(calls.len());
        if slot == calls.len() {
            calls.push(AggregateCall { fold, arguments, span });
        }
        self.aggregates = Some(calls);
        Ok(slot)
    }
}
