//! The names that only a stateful app has: aggregate functions, `#acc` and `#other`.

use std::ops::Range;

use super::parser::{Parsed, Parser};
use super::{Infix, Kind, Node};
use crate::number::Number;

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
    CountDistinct,
    Percentile(Percent),
    Collect,
}

/// In millionths of a percent, so that a share of a count is worked out with no rounding error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent(u32);

impl Percent {
    const ONE: u32 = 1_000_000;

    fn of_literal(node: &Node) -> Option<Self> {
        let Kind::Literal(value) = &node.kind else { return None };
        let percent = Number::of(value).map(Number::to_f64).filter(|percent| (0.0..=100.0).contains(percent))?;
        Some(Self((percent * f64::from(Self::ONE)).round() as u32))
    }

    /// This share of a count, rounded up.
    pub fn of(self, count: u64) -> u64 {
        (u128::from(count) * u128::from(self.0)).div_ceil(u128::from(100 * Self::ONE)) as u64
    }
}

pub struct AggregateCall {
    pub fold: Fold,
    pub arguments: Vec<Node>,
    pub span: Range<usize>,
}

const FOLDS: [(&str, Fold); 11] = [
    ("count", Fold::Count),
    ("sum", Fold::Sum),
    ("avg", Fold::Avg),
    ("min", Fold::Min),
    ("max", Fold::Max),
    ("first", Fold::First),
    ("last", Fold::Last),
    ("reduce", Fold::Reduce),
    ("countDistinct", Fold::CountDistinct),
    ("percentile", Fold::Percentile(Percent(0))),
    ("collect", Fold::Collect),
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

    fn aggregate(&mut self, name: &str, mut fold: Fold, span: Range<usize>) -> Parsed<usize> {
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
            Fold::Percentile(_) => (2..=2, "#percentile(x, 95)".to_owned()),
            _ => (1..=1, format!("#{name}(x)")),
        };
        if !counts.contains(&arguments.len()) {
            let message = format!("#{name} does not take this number of arguments");
            return Err(self.fault(message, span, &*format!("write {signature}")));
        }
        if let (Fold::Reduce, [initial, step, ..]) = (fold, &arguments[..])
            && let (Kind::List(_) | Kind::Map(_), Kind::Infix(first, rest)) = (&initial.kind, &step.kind)
            && let Some((Infix::Arithmetic(_), second)) = rest.first()
            && [first, second].iter().any(|operand| matches!(operand.kind, Kind::Slot(0)))
        {
            let help = "#collect(x) gathers values in a list; for a map, build a new one, as in {n: #acc.n + 1}";
            return Err(self.fault("a list or map cannot be calculated with, or joined by +", step.span.clone(), help));
        }
        if let Fold::Percentile(percent) = &mut fold
            && let Some(written) = arguments.pop()
        {
            let help = "write it out, as in #percentile(x, 95) or #percentile(x, 99.9)";
            *percent = Percent::of_literal(&written)
                .ok_or_else(|| self.fault("this must be a number from 0 to 100".to_owned(), written.span, help))?;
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
