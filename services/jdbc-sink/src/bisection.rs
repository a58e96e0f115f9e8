//! Finds the entries of a batch that the database refuses, and whether they are at fault.
//!
//! An error often does not say. A trigger may refuse one row for what it holds, or all rows because it is broken. So
//! a row is blamed only if it fails alone, and some other row gets through where it did not.

use leat_core::Rejection;

use crate::convert::Cell;
use crate::database::{Blame, DatabaseError, Refusal};
use crate::rows::Row;
use crate::table::Triggers;
use crate::transaction::{Operation, Transaction};

/// Once so many entries are refused, and one in [`DENSE`] of those tried, halving saves no more attempts.
const MANY_REFUSALS: usize = 4;
const DENSE: usize = 32;
const ENTRIES_AT_ONCE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Halving,
    OneByOne,
}

type Refused<'r> = (&'r Row<'r>, Operation, Refusal);

pub struct Bisection<'s, 't> {
    transaction: &'s mut Transaction<'t>,
    /// Counts the violations of deferred constraints, where the database cannot check them at once.
    audit: Option<&'static str>,
    violations: u64,
    accepted: Vec<&'s [Row<'s>]>,
    /// What the accepted rows are known to have done, and to which table.
    passed: Vec<(usize, Operation)>,
}

impl<'s, 't> Bisection<'s, 't> {
    /// Writes what can be written of `rows` in a new transaction, which it leaves open. Returns the other entries.
    ///
    /// It halves the range that fails, and then speeds up again by doubling. One bad entry among n costs about
    /// 2 log n attempts, and many cost an attempt for each entry. Where it can, it then sends those without waiting.
    pub async fn run(
        transaction: &'s mut Transaction<'t>,
        rows: &'s [Row<'s>],
        audit: Option<&'static str>,
        pace: Pace,
    ) -> Result<Vec<(usize, Rejection)>, DatabaseError> {
        let entry_starts = (0..rows.len()).filter(|&at| at == 0 || rows[at].entry != rows[at - 1].entry);
        let bounds: Vec<_> = entry_starts.chain([rows.len()]).collect();
        let (mut next, mut failing_end, mut stride) = (0, bounds.len() - 1, 1);
        let mut refused = Vec::new();
        transaction.restart().await?;
        let mut bisection = Self { transaction, audit, violations: 0, accepted: Vec::new(), passed: Vec::new() };
        bisection.violations = bisection.count_violations().await?;
        let can_try_each = bisection.transaction.can_try_each(rows);
        while next < bounds.len() - 1 {
            if can_try_each && refused.len() >= MANY_REFUSALS.max(next / DENSE) {
                let entries = bounds[next..].array_windows().take(ENTRIES_AT_ONCE).map(|&[from, to]| &rows[from..to]);
                let entries = Vec::from_iter(entries);
                refused.extend(bisection.attempt_each(&entries).await?);
                next += entries.len();
                continue;
            }
            let end = if next < failing_end { next + (failing_end - next).div_ceil(2) } else { next + stride };
            let end = if pace == Pace::OneByOne { next + 1 } else { end.min(bounds.len() - 1) };
            let (attempted, is_alone) = (&rows[bounds[next]..bounds[end]], end == next + 1);
            match bisection.attempt(attempted, is_alone).await {
                Ok(()) => {
                    bisection.transaction.push("RELEASE SAVEPOINT attempt".into());
                    bisection.accepted.push(attempted);
                    if is_alone || !bisection.transaction.tables[attempted[0].table].upserts {
                        let tables = attempted.chunk_by(|one, next| one.table == next.table).map(|run| run[0].table);
                        bisection.passed.extend(tables.map(|table| (table, bisection.transaction.last_operation)));
                    }
                    bisection.passed.append(&mut bisection.transaction.done_to_children);
                    (next, stride) = (end, 2 * (end - next));
                }
                Err(DatabaseError::Refused(refusal)) => {
                    let child = bisection.transaction.last_child.filter(|_| is_alone);
                    let (row, operation) = match child.map(|(parent, child)| &attempted[parent].children[child]) {
                        Some(child) => (child, child.operation_of_child()),
                        None => (&attempted[0], bisection.transaction.last_operation),
                    };
                    bisection.undo_attempt().await?;
                    failing_end = end;
                    if is_alone {
                        refused.push((row, operation, refusal));
                        (next, stride) = (end, 1);
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        bisection.confirm_blame(&refused).await?;
        Ok(refused.into_iter().map(|(row, _, refusal)| (row.entry, Rejection::new(refusal.reason()))).collect())
    }

    /// Returns the first row of each entry that is refused.
    async fn attempt_each(&mut self, entries: &[&'s [Row<'s>]]) -> Result<Vec<Refused<'s>>, DatabaseError> {
        let mut refused = Vec::new();
        for (&rows, refusal) in entries.iter().zip(self.transaction.try_each(entries).await?) {
            match refusal {
                Some(refusal) => refused.push((&rows[0], Operation::Insert, refusal)),
                None => {
                    self.accepted.push(rows);
                    self.passed.extend(rows.iter().map(|row| (row.table, Operation::Insert)));
                }
            }
        }
        Ok(refused)
    }

    async fn attempt(&mut self, rows: &[Row<'_>], is_alone: bool) -> Result<(), DatabaseError> {
        self.transaction.push("SAVEPOINT attempt".into());
        self.transaction.done_to_children.clear();
        self.send(rows, is_alone).await?;
        if self.count_violations().await? > self.violations {
            return Err(DatabaseError::of_row("23503", "a deferred FOREIGN KEY constraint failed"));
        }
        Ok(())
    }

    async fn send(&mut self, rows: &[Row<'_>], is_alone: bool) -> Result<(), DatabaseError> {
        if is_alone { self.transaction.send_each(rows).await } else { self.transaction.send_rows(rows).await }
    }

    async fn undo_attempt(&mut self) -> Result<(), DatabaseError> {
        self.transaction.push("ROLLBACK TO SAVEPOINT attempt".into());
        self.transaction.push("RELEASE SAVEPOINT attempt".into());
        match self.transaction.flush().await {
            // In SQLite a constraint or trigger can roll back the whole transaction, savepoint and all.
            Err(DatabaseError::Refused(_) | DatabaseError::Setup(_)) => self.transaction.restart().await?,
            outcome => return outcome.map(drop),
        }
        for rows in self.accepted.clone() {
            self.send(rows, rows.first().map(|row| row.entry) == rows.last().map(|row| row.entry)).await?;
        }
        Ok(())
    }

    async fn count_violations(&mut self) -> Result<u64, DatabaseError> {
        self.transaction.extend(self.audit.map(String::from));
        Ok(self.transaction.flush().await?.iter().flatten().find_map(|count| count.parse().ok()).unwrap_or(0))
    }

    /// Fails unless the refused rows are at fault. That an insert gets through says nothing of an update or a delete,
    /// or of another table.
    async fn confirm_blame(&mut self, refused: &[Refused<'_>]) -> Result<(), DatabaseError> {
        for (row, operation, refusal) in refused {
            if self.blame(row, refusal) == Blame::Row || self.passed.contains(&(row.table, *operation)) {
                continue;
            } else if self.another_row_passes(row, *operation, refusal).await? {
                self.passed.push((row.table, *operation));
            } else {
                return Err(DatabaseError::Undecided(format!(
                    "{} refuses every row that was tried: {refusal}. The sink tries again with the records that \
                     follow, and makes dead letters once any row gets through",
                    self.transaction.tables[row.table].mapping.table
                )));
            }
        }
        Ok(())
    }

    fn blame(&self, row: &Row<'_>, refusal: &Refusal) -> Blame {
        let columns = &self.transaction.tables[row.table].mapping.table.columns;
        let names = |name: &str| {
            let mut around = refusal.message.match_indices(name).map(|(at, _)| refusal.message.split_at(at));
            let is_mark = |next: Option<char>| next.is_none_or(|mark| "'`".contains(mark));
            around
                .any(|(before, rest)| before.ends_with(['\'', '`', '.']) && is_mark(rest[name.len()..].chars().next()))
        };
        match refusal.blame {
            Blame::Column if columns.iter().any(|column| names(&column.name)) => Blame::Row,
            Blame::Column => Blame::Trigger,
            other => other,
        }
    }

    /// With no other record to go by, rows that the table has taken before are tried, and rolled back. An empty table
    /// is tried with a row of defaults.
    async fn another_row_passes(
        &mut self,
        refused: &Row<'_>,
        operation: Operation,
        refusal: &Refusal,
    ) -> Result<bool, DatabaseError> {
        let statements = self.transaction.tables[refused.table];
        // A copy of a stored row may well break a unique index. It has then passed the triggers that come before an
        // insert, which is enough if there are no others. MySQL hides triggers from a user who may not change them.
        let has_only_early_triggers = match statements.mapping.table.triggers {
            Triggers::None => self.blame(refused, refusal) != Blame::Trigger,
            Triggers::BeforeInsert => operation == Operation::Insert,
            Triggers::Other => false,
        };
        let stored = self.stored_rows(refused).await?;
        let mut controls: Vec<_> = stored.iter().map(|row| Control::Like(self.with_keys_of(refused, row))).collect();
        if operation == Operation::Insert {
            let inserts =
                stored.iter().map(|row| statements.plain_insert(row)).chain([statements.insert_of_defaults()]);
            controls.extend(inserts.map(Control::Insert));
        }
        for control in controls {
            let (outcome, takes_same_path) = match control {
                Control::Like(row) => (self.attempt(&[row], true).await, true),
                Control::Insert(statement) => (self.attempt_statement(statement).await.map(drop), !statements.upserts),
            };
            let has_passed = match outcome {
                Ok(()) => takes_same_path || has_only_early_triggers,
                Err(DatabaseError::Refused(other)) => {
                    has_only_early_triggers && other.code != refusal.code && self.blame(refused, &other) == Blame::Row
                }
                Err(DatabaseError::Setup(_)) => false,
                Err(failure) => return Err(failure),
            };
            self.undo_attempt().await?;
            if has_passed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A few other rows, with the columns that `like` has. There are none for a user who may only insert.
    async fn stored_rows(&mut self, like: &Row<'_>) -> Result<Vec<Row<'static>>, DatabaseError> {
        let answers = match self.attempt_statement(self.transaction.tables[like.table].select_others(like)).await {
            Err(DatabaseError::Refused(_) | DatabaseError::Setup(_)) => Vec::new(),
            answers => answers?,
        };
        self.undo_attempt().await?;
        let row = |literals: Vec<String>| {
            let cells = like.columns().zip(literals.into_iter().map(|literal| Cell::Bare(literal.into())));
            Row { cells: cells.collect(), ..Row::new(like.entry, like.table, like.is_delete) }
        };
        Ok(answers.into_iter().map(row).collect())
    }

    /// A stored row's values under the refused row's keys and version take the very path that it took, with no clash.
    fn with_keys_of<'r>(&self, refused: &Row<'r>, stored: &Row<'r>) -> Row<'r> {
        let mapping = self.transaction.tables[refused.table].mapping;
        let is_key =
            |column| mapping.table.unique_keys.iter().flatten().chain(&mapping.version).any(|key| *key == column);
        let choose = |(own, other): (&(usize, Cell<'r>), &(usize, Cell<'r>))| {
            if is_key(own.0) && !refused.is_delete { own.clone() } else { other.clone() }
        };
        Row {
            cells: refused.cells.iter().zip(&stored.cells).map(choose).collect(),
            ..Row::new(refused.entry, refused.table, refused.is_delete)
        }
    }

    async fn attempt_statement(&mut self, statement: String) -> Result<Vec<Vec<String>>, DatabaseError> {
        self.transaction.extend(["SAVEPOINT attempt".into(), statement]);
        self.transaction.flush().await
    }
}

/// What is tried in place of a refused row.
enum Control<'r> {
    /// It is written as a record's row would be.
    Like(Row<'r>),
    Insert(String),
}
