//! Commits a batch: its rows, its dead letters and its offsets, all or none.

use std::mem;

use leat_core::Rejection;
use leat_core::app::{Batch, Partition};

use crate::database::{Answer, Database, Failure};
use crate::ledger::{self, Ledger};
use crate::rows::Row;
use crate::statements::{REQUEST_BYTES, Statements};

pub struct Transaction<'t> {
    database: &'t mut Database,
    statements: Statements<'t>,
    ledger: Option<&'t Ledger>,
    batch: &'t Batch,
    /// Statements wait here to share a round trip.
    queue: Vec<String>,
    queued_bytes: usize,
    /// How many offsets the queued statements have to move.
    queued_moves: usize,
}

impl<'t> Transaction<'t> {
    pub fn new(
        database: &'t mut Database,
        statements: Statements<'t>,
        ledger: Option<&'t Ledger>,
        batch: &'t Batch,
    ) -> Self {
        Self { database, statements, ledger, batch, queue: Vec::new(), queued_bytes: 0, queued_moves: 0 }
    }

    /// Returns the entries that were `rejected` already, and those whose rows the database refused.
    pub async fn write(
        mut self,
        rows: &[Row<'_>],
        rejected: Vec<(usize, Rejection)>,
    ) -> Result<Vec<(usize, Rejection)>, Failure> {
        match self.write_whole(rows, &rejected).await {
            Err(Failure::Row(_)) => {}
            outcome => return outcome.map(|()| rejected),
        }
        match (self.write_sifted(rows, rejected.clone(), None).await, self.statements.dialect.count_violations()) {
            // Only the commit was refused, so a deferred constraint is broken.
            (Err(Failure::Row(_)), Some(audit)) => self.write_sifted(rows, rejected, Some(audit)).await,
            (outcome, _) => outcome,
        }
    }

    /// The common case, which takes two round trips for a small batch.
    async fn write_whole(&mut self, rows: &[Row<'_>], rejected: &[(usize, Rejection)]) -> Result<(), Failure> {
        self.begin();
        self.send_rows(rows).await?;
        self.commit(rejected).await
    }

    /// Finds the entries at fault by halving the range that fails, and then speeds up again by doubling.
    /// One bad entry among n costs about 2 log n attempts, and a batch of nothing else costs one attempt each.
    async fn write_sifted(
        &mut self,
        rows: &[Row<'_>],
        mut rejected: Vec<(usize, Rejection)>,
        audit: Option<&str>,
    ) -> Result<Vec<(usize, Rejection)>, Failure> {
        let entry_starts = (0..rows.len()).filter(|&at| at == 0 || rows[at].entry != rows[at - 1].entry);
        let bounds: Vec<_> = entry_starts.chain([rows.len()]).collect();
        let (mut next, mut failing_end, mut stride) = (0, bounds.len() - 1, 1);
        let mut accepted = Vec::new();
        self.restart().await?;
        let violations = self.count(audit).await?;
        while next < bounds.len() - 1 {
            let end = if next < failing_end { next + (failing_end - next).div_ceil(2) } else { next + stride };
            let end = end.min(bounds.len() - 1);
            let attempted = &rows[bounds[next]..bounds[end]];
            match self.attempt(attempted, audit, violations).await {
                Ok(()) => {
                    accepted.push(attempted);
                    (next, stride) = (end, 2 * (end - next));
                }
                Err(Failure::Row(reason)) => {
                    self.undo_attempt(&accepted).await?;
                    failing_end = end;
                    if end == next + 1 {
                        rejected.push((attempted[0].entry, Rejection::new(reason)));
                        (next, stride) = (end, 1);
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        rejected.sort_by_key(|(entry, _)| *entry);
        self.commit(&rejected).await?;
        Ok(rejected)
    }

    async fn attempt(&mut self, rows: &[Row<'_>], audit: Option<&str>, violations: u64) -> Result<(), Failure> {
        self.push("SAVEPOINT attempt".into());
        self.send_rows(rows).await?;
        if self.count(audit).await? > violations {
            return Err(Failure::Row("a deferred FOREIGN KEY constraint failed (SQLSTATE 23503)".into()));
        }
        self.push("RELEASE SAVEPOINT attempt".into());
        Ok(())
    }

    async fn undo_attempt(&mut self, accepted: &[&[Row<'_>]]) -> Result<(), Failure> {
        self.push("ROLLBACK TO SAVEPOINT attempt".into());
        self.push("RELEASE SAVEPOINT attempt".into());
        match self.flush().await {
            // In SQLite a constraint or trigger can roll back the whole transaction, savepoint and all.
            Err(Failure::Setup(_)) => self.restart().await?,
            outcome => return outcome.map(drop),
        }
        for rows in accepted {
            self.send_rows(rows).await?;
        }
        Ok(())
    }

    async fn count(&mut self, audit: Option<&str>) -> Result<u64, Failure> {
        let Some(query) = audit else { return Ok(0) };
        self.push(query.into());
        Ok(self.flush().await?.iter().flatten().find_map(|count| count.parse().ok()).unwrap_or(0))
    }

    /// The offsets move first: their rows stay locked until the end, so of two owners only one gets any further.
    fn begin(&mut self) {
        self.queue = self.database.begin();
        if let Some(ledger) = self.ledger {
            self.queue.extend(ledger.locks(&self.partitions()));
            self.queue.extend(self.batch.spans.iter().map(|span| ledger.advance(span)));
            self.queued_moves = self.batch.spans.len();
        }
    }

    /// Begins again, and sends that by itself, so that no later failure can be the ledger's.
    async fn restart(&mut self) -> Result<(), Failure> {
        let unlocks = self.ledger.map(|ledger| ledger.unlocks(&self.partitions())).unwrap_or_default();
        match self.database.run(["ROLLBACK".into()].into_iter().chain(unlocks).collect()).await {
            // SQLite objects if the failure has ended the transaction already.
            Ok(_) | Err(Failure::Setup(_)) => {}
            Err(failure) => return Err(failure),
        }
        self.begin();
        self.queue.extend(self.statements.dialect.check_constraints_at_once().map(String::from));
        self.flush().await.map(drop)
    }

    async fn send_rows(&mut self, mut rows: &[Row<'_>]) -> Result<(), Failure> {
        if let Some((statement, data)) = self.statements.copy(rows) {
            self.flush().await?;
            return self.database.copy(&statement, data).await;
        }
        while let Some(statement) = self.statements.next(&mut rows) {
            self.send(statement).await?;
        }
        self.flush().await.map(drop)
    }

    /// Must follow a flush, which is where a batch learns that it is fenced. `rejected` is in order.
    async fn commit(&mut self, rejected: &[(usize, Rejection)]) -> Result<(), Failure> {
        if let Some(ledger) = self.ledger {
            let rejection =
                |index| rejected.binary_search_by_key(&index, |(entry, _)| *entry).ok().map(|at| &rejected[at].1);
            let letters = self.batch.dead_letters(0..self.batch.entries.len(), rejection).map_err(Failure::Setup)?;
            for (partition, letter) in letters {
                self.send(ledger.store(partition, &letter)).await?;
            }
        }
        self.push("COMMIT".into());
        self.queue.extend(self.ledger.map(|ledger| ledger.unlocks(&self.partitions())).unwrap_or_default());
        self.flush().await.map(drop)
    }

    fn partitions(&self) -> Vec<&'t Partition> {
        self.batch.spans.iter().map(|span| &span.partition).collect()
    }

    fn push(&mut self, statement: String) {
        self.queued_bytes += statement.len();
        self.queue.push(statement);
    }

    /// Queues a statement, and sends the queue once it is large.
    async fn send(&mut self, statement: String) -> Result<(), Failure> {
        self.push(statement);
        if self.queued_bytes >= REQUEST_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<Vec<Answer>, Failure> {
        let (queue, moves) = (mem::take(&mut self.queue), mem::take(&mut self.queued_moves));
        self.queued_bytes = 0;
        let answers = if queue.is_empty() { Vec::new() } else { self.database.run(queue).await? };
        if ledger::count_moved(&answers) == moves { Ok(answers) } else { Err(Failure::Fenced) }
    }
}
