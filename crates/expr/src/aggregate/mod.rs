//! Expressions over a group of records, such as `{orders: #count(), total: #sum(payload.amount)}`.

mod distinct;
mod exact;
mod kept;
mod percentile;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::sync::Arc;

use distinct::Distinct;
use exact::Exact;
use kept::Kept;
use leat_core::{Diagnostic, Message};
use percentile::Distribution;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::syntax::{self, AggregateCall, Fold, Tree};
use crate::{EvalError, Value, compare};

/// The most values that an accumulator keeps one by one. Each record of a group reads and writes them all.
const MAX_EXACT_VALUES: usize = 1000;

/// A parsed aggregation. Each call of an aggregate function in it has an accumulator.
#[derive(Clone)]
pub struct Aggregation(Arc<Tree>);

/// All that an aggregation remembers of a group. Its serialized form is stored: only add variants, at the end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Accumulators(Vec<Accumulator>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
enum Accumulator {
    /// Nothing has been added.
    Empty,
    /// How many values there are, and their sum.
    Total(i64, Exact),
    /// The value that has won so far, and the time of its record.
    Chosen(Kept, i64),
    Reduced(Kept),
    Distinct(Distinct),
    Distribution(Distribution),
    /// Values, each with the time of its record, in the order of those times.
    Collected(Vec<(Kept, i64)>),
}

impl Aggregation {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let tree = syntax::parse_with(text, &[], true)?;
        if tree.aggregates.is_empty() {
            let help = "use #count(), #countDistinct, #sum, #avg, #min, #max, #percentile, #first, #last, #collect or \
                        #reduce"
                .to_owned();
            return Err(Diagnostic::new("the expression aggregates nothing", text, 0..text.len()).with_help(help));
        }
        Ok(Self(Arc::new(tree)))
    }

    /// The aggregate calls, in order. Accumulators suit every aggregation that has the same ones.
    pub fn calls(&self) -> String {
        self.0.aggregates.iter().map(|call| self.text_of(call)).collect::<Vec<_>>().join(", ")
    }

    /// The first call that [`subtract`](Self::subtract) cannot take back.
    pub fn irreversible_call(&self) -> Option<String> {
        let is_reversible = |call: &&AggregateCall| matches!(call.fold, Fold::Count | Fold::Sum | Fold::Avg);
        self.0.aggregates.iter().find(|call| !is_reversible(call)).map(|call| self.text_of(call))
    }

    /// The first call that [`merge`](Self::merge) cannot combine.
    pub fn unmergeable_call(&self) -> Option<String> {
        let call = self.0.aggregates.iter().find(|call| call.fold == Fold::Reduce && call.arguments.len() < 3);
        call.map(|call| self.text_of(call))
    }

    pub fn empty(&self) -> Accumulators {
        Accumulators(vec![Accumulator::Empty; self.0.aggregates.len()])
    }

    /// Adds a record. Null values are left out, and a tombstone counts only for `#count()`.
    pub fn add(&self, group: &mut Accumulators, message: &Message) -> Result<()> {
        let (scope, time) = (Scope::with_slots(message, Vec::new()), message.record.timestamp.unwrap_or(0));
        self.for_each(group, |_, call, accumulator| {
            let value = match (&call.arguments[..], &*accumulator) {
                ([], _) => Value::Bool(true),
                _ if message.is_tombstone() => return Ok(()),
                ([initial, step, ..], so_far) => {
                    let acc =
                        if let Accumulator::Reduced(kept) = so_far { kept.value()? } else { scope.run(initial)? };
                    let next = Kept::of(&Scope::with_slots(message, vec![acc]).run(step)?)?;
                    *accumulator = Accumulator::Reduced(next);
                    return Ok(());
                }
                ([argument], _) => scope.run(argument)?,
            };
            let single = match call.fold {
                _ if value.is_null() => return Ok(()),
                Fold::Count => Accumulator::Total(1, Exact::ZERO),
                Fold::Sum | Fold::Avg => Accumulator::Total(1, Exact::of(&value)?),
                Fold::CountDistinct => Accumulator::Distinct(Distinct::of(&value.to_key()?.unwrap_or_default())),
                Fold::Percentile(_) => Accumulator::Distribution(Distribution::of(&value)?),
                Fold::Collect => Accumulator::Collected(vec![(Kept::of(&value)?, time)]),
                Fold::Min | Fold::Max if *accumulator == Accumulator::Empty => {
                    // A first value that has no order, such as NaN, would stay and fail every record after it.
                    let kept = Kept::of(&value)?;
                    kept.value().and_then(|first| order(&first, &first))?;
                    Accumulator::Chosen(kept, time)
                }
                _ => Accumulator::Chosen(Kept::of(&value)?, time),
            };
            combine(call, accumulator, &single, message)
        })
    }

    /// Adds the records of another group, as if they came after. `message` is what a `#reduce` sees meanwhile.
    pub fn merge(&self, group: &mut Accumulators, later: &Accumulators, message: &Message) -> Result<()> {
        self.for_each(group, |index, call, accumulator| {
            later.0.get(index).map_or(Ok(()), |later| combine(call, accumulator, later, message))
        })
    }

    /// Takes back what merging `part` did.
    pub fn subtract(&self, group: &mut Accumulators, part: &Accumulators) -> Result<()> {
        let negated = |accumulator: &Accumulator| match accumulator {
            Accumulator::Total(count, sum) => Ok(Accumulator::Total(-count, sum.negated()?)),
            Accumulator::Empty => Ok(Accumulator::Empty),
            _ => fail!("only counts, sums and averages can be subtracted"),
        };
        self.merge(group, &Accumulators(part.0.iter().map(negated).collect::<Result<_>>()?), &Message::default())
    }

    /// The value for a group. `message` supplies `#key`, `#timestamp` and `headers`.
    pub fn result<'a>(&'a self, group: &'a Accumulators, message: &'a Message) -> Result<Value<'a>> {
        let value = |(call, accumulator): (&'a AggregateCall, &'a Accumulator)| match (call.fold, accumulator) {
            (Fold::Count | Fold::CountDistinct | Fold::Sum, Accumulator::Empty) => Ok(Value::Long(0)),
            (Fold::Collect, Accumulator::Empty) => Ok(Value::list([])),
            (Fold::Reduce, Accumulator::Empty) => Scope::with_slots(message, Vec::new()).run(&call.arguments[0]),
            (_, Accumulator::Empty) | (Fold::Avg, Accumulator::Total(0, _)) => Ok(Value::Null),
            (Fold::Count, Accumulator::Total(count, _)) => Ok(Value::Long(*count)),
            (Fold::Avg, Accumulator::Total(count, sum)) => sum.mean(*count),
            (_, Accumulator::Total(_, sum)) => Ok(sum.value()),
            (_, Accumulator::Chosen(kept, _) | Accumulator::Reduced(kept)) => kept.value(),
            (_, Accumulator::Distinct(distinct)) => distinct.count().map(Value::Long),
            (Fold::Percentile(percent), Accumulator::Distribution(values)) => values.at(percent),
            (_, Accumulator::Distribution(_)) => fail!("the state is that of a #percentile"),
            (_, Accumulator::Collected(values)) => {
                values.iter().map(|(kept, _)| kept.value()).collect::<Result<Vec<_>>>().map(Value::list)
            }
        };
        let slots = self.0.aggregates.iter().zip(&group.0).map(value).collect::<Result<_>>();
        let result = slots.and_then(|slots| Scope::with_slots(message, slots).run(&self.0.node));
        result.map_err(|error| error.quoting(&self.0.source))
    }

    fn for_each<'a>(
        &'a self,
        group: &mut Accumulators,
        mut update: impl FnMut(usize, &'a AggregateCall, &mut Accumulator) -> Result<()>,
    ) -> Result<()> {
        self.0.aggregates.iter().zip(&mut group.0).enumerate().try_for_each(|(index, (call, accumulator))| {
            update(index, call, accumulator).map_err(|error| error.at(call.span.clone()).quoting(&self.0.source))
        })
    }

    fn text_of(&self, call: &AggregateCall) -> String {
        syntax::canonical(&self.0.source[call.span.clone()])
    }
}

fn combine(call: &AggregateCall, earlier: &mut Accumulator, later: &Accumulator, message: &Message) -> Result<()> {
    use Accumulator::{Chosen, Collected, Distinct, Distribution, Empty, Reduced, Total};
    *earlier = match (&mut *earlier, later) {
        (_, Empty) => return Ok(()),
        (Empty, _) => later.clone(),
        (Total(count, sum), Total(more, addend)) => Total(count.saturating_add(*more), sum.plus(addend)?),
        (Chosen(held, held_time), Chosen(offered, time)) => {
            let wins = match call.fold {
                Fold::First => time < held_time,
                Fold::Last => time >= held_time,
                Fold::Min => order(&offered.value()?, &held.value()?)?.is_lt(),
                _ => order(&offered.value()?, &held.value()?)?.is_gt(),
            };
            if !wins {
                return Ok(());
            }
            later.clone()
        }
        (Reduced(acc), Reduced(other)) if call.arguments.len() == 3 => {
            let scope = Scope::with_slots(message, vec![acc.value()?, other.value()?]);
            Reduced(Kept::of(&scope.run(&call.arguments[2])?)?)
        }
        (Distinct(own), Distinct(more)) => Distinct(own.merged(more)?),
        (Distribution(own), Distribution(more)) => Distribution(own.merged(more)?),
        (Collected(own), Collected(more)) if own.len() + more.len() > MAX_EXACT_VALUES => {
            return fail!("#collect keeps at most {MAX_EXACT_VALUES} values; use smaller groups or shorter windows");
        }
        (Collected(own), Collected(more)) => {
            own.extend_from_slice(more);
            own.sort_by_key(|(_, time)| *time);
            return Ok(());
        }
        _ => return fail!("these groups cannot be merged"),
    };
    Ok(())
}

/// Numbers compare exactly. So does text that is a number, as a plain payload is, and it comes before other text.
fn order(left: &Value, right: &Value) -> Result<Ordering> {
    match (Exact::of(left), Exact::of(right), left, right) {
        (Ok(left), Ok(right), ..) => left.compare(&right),
        (Ok(_), _, Value::Text(_), Value::Text(_)) => Ok(Ordering::Less),
        (_, Ok(_), Value::Text(_), Value::Text(_)) => Ok(Ordering::Greater),
        _ => compare::order(left, right)?.ok_or_else(|| EvalError::new("NaN is neither less nor greater")),
    }
}
