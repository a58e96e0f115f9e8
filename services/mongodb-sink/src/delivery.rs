//! Sends a batch's writes, so that a document that the server refuses costs only its own record.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use leat_core::Rejection;
use leat_core::app::{Batch, Span};

use crate::server::{COMMAND_BYTES, DUPLICATE_KEY, Server, ServerError};
use crate::writes::Write;
use crate::{changes, offsets};

/// Instances that write the same document at once roll each other back. After this many tries the runner pauses.
const CONFLICT_TRIES: u32 = 7;
/// The server takes 100,000 in a command.
const MAX_STATEMENTS: usize = 10_000;
const LOOSE_KEYS: &str = "if this key differs from a stored one only in what the collection's collation ignores, \
                          --compare-keys=by-collation merges them";

pub struct Delivery<'d> {
    server: &'d mut Server,
    batch: &'d Batch,
    /// What is left of the batch's spans.
    spans: Vec<Span>,
    /// The entries before this one are durable.
    pub done: usize,
    /// Whether later ones may be so too.
    pub is_in_doubt: bool,
    pub rejected: BTreeMap<usize, Rejection>,
    /// The entry and the code of the last unexplained error, after which the server took another document.
    suspect: Option<(usize, i32)>,
}

impl<'d> Delivery<'d> {
    pub fn new(server: &'d mut Server, batch: &'d Batch, rejected: BTreeMap<usize, Rejection>) -> Self {
        Self { server, batch, spans: batch.spans.clone(), done: 0, is_in_doubt: false, rejected, suspect: None }
    }

    /// MongoDB has no savepoints: one refusal rolls back its whole transaction. So a batch may take several, each
    /// with its own share of the offsets, and their size follows the distance between refusals.
    pub async fn in_transactions(&mut self, mut writes: &[Write<'_>]) -> Result<(), ServerError> {
        let (mut stride, mut conflicts, mut has_failed) = (MAX_STATEMENTS, 0, false);
        loop {
            let count = fitting(writes, stride);
            let count = if has_failed { count } else { changes::with_both_halves(writes, count) };
            let last_entry = writes[..count].last().map(|write| write.entry);
            let (part, rest) = writes.split_at(writes.partition_point(|write| Some(write.entry) <= last_entry));
            let end = rest.first().map_or(self.batch.entries.len(), |write| write.entry);
            let outcome = self.commit(self.done..end, part).await;
            has_failed |= matches!(outcome, Err(ServerError::Refused { .. } | ServerError::Unexplained { .. }));
            match outcome {
                Ok(()) if rest.is_empty() => return Ok(()),
                Ok(()) => (writes, stride, conflicts) = (rest, 2 * part.len(), 0),
                // An entry is judged only when it comes first, as one before it may yet be rejected too.
                Err(ServerError::Refused { index, .. }) if index > writes[0].entry => {
                    stride = part.partition_point(|write| write.entry < index);
                }
                Err(ServerError::Refused { index, reason, .. }) => {
                    self.rejected.insert(index, Rejection::new(reason));
                    writes = &writes[writes.partition_point(|write| write.entry <= index)..];
                    stride = part.len().div_ceil(2);
                }
                Err(ServerError::Unexplained { .. }) => stride = part.len().div_ceil(2),
                Err(ServerError::Conflict(_)) if conflicts < CONFLICT_TRIES => {
                    tokio::time::sleep(Duration::from_millis(5 << conflicts)).await;
                    conflicts += 1;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Without a transaction, the writes before a refusal stand.
    pub async fn directly(&mut self, writes: &[Write<'_>]) -> Result<(), ServerError> {
        let writes = by_collection(writes);
        let (mut next, mut stride) = (0, MAX_STATEMENTS);
        while let Some(first) = writes.get(next) {
            if self.rejected.contains_key(&first.entry) {
                next += 1;
                continue;
            }
            let command = one_command(&writes[next..writes.len().min(next + stride)]);
            let command = &command[..command.iter().take_while(|w| !self.rejected.contains_key(&w.entry)).count()];
            match self.send(command).await {
                Ok(()) => (next, stride) = (next + command.len(), stride.max(2 * command.len())),
                Err(ServerError::Refused { index, reason, .. }) => {
                    self.rejected.insert(index, Rejection::new(reason));
                    let passed = command.iter().take_while(|write| write.entry != index).count();
                    (next, stride) = (next + passed, 2 * passed + 1);
                }
                Err(ServerError::Unexplained { index, .. }) => {
                    (next, stride) = (next + index.unwrap_or(0), command.len().div_ceil(2));
                }
                Err(failure) => {
                    self.done = writes[next..].iter().map(|write| write.entry).min().unwrap_or(0);
                    self.is_in_doubt = true;
                    return Err(failure);
                }
            }
        }
        Ok(())
    }

    async fn commit(&mut self, entries: Range<usize>, writes: &[Write<'_>]) -> Result<(), ServerError> {
        let mut spans = self.spans.clone();
        if entries.end < self.batch.entries.len() {
            spans.iter_mut().for_each(|span| span.to = span.from);
            for origin in self.batch.entries[entries.clone()].iter().filter_map(|entry| entry.origin.as_ref()) {
                if let Some(at) = self.batch.span_of(origin) {
                    spans[at].to = origin.offset + 1;
                }
            }
        }
        self.server.begin().await?;
        offsets::advance(self.server, &spans).await?;
        let writes = by_collection(writes);
        let mut writes = &writes[..];
        while !writes.is_empty() {
            let command = one_command(writes);
            self.send(command).await?;
            writes = &writes[command.len()..];
        }
        if !spans.is_empty() {
            let letters = self.batch.dead_letters(entries.clone(), |index| self.rejected.get(&index));
            offsets::store(self.server, letters.map_err(ServerError::Setup)?).await?;
        }
        self.server.commit().await.inspect_err(|_| self.is_in_doubt = true)?;
        self.spans.iter_mut().zip(spans).for_each(|(left, moved)| left.from = moved.to);
        self.done = entries.end;
        Ok(())
    }

    /// A refusal comes back with the index of its entry. An unexplained error means that the caller should try again
    /// with fewer writes. It becomes a refusal once an entry has failed twice, and another document has not.
    async fn send(&mut self, command: &[&Write<'_>]) -> Result<(), ServerError> {
        let Some(Write { verb, collection, .. }) = command.first() else { return Ok(()) };
        let statements: Vec<_> = command.iter().map(|write| &write.statement).collect();
        match self.server.write(*verb, collection, statements).await {
            Err(ServerError::Refused { index, code, reason }) => Err(match command.get(index) {
                Some(write) if write.is_matched_exactly && code == DUPLICATE_KEY => {
                    ServerError::Refused { index: write.entry, code, reason: format!("{LOOSE_KEYS}. {reason}") }
                }
                Some(write) => ServerError::Refused { index: write.entry, code, reason },
                None => ServerError::Outage(None, reason),
            }),
            Err(ServerError::Unexplained { index, code, message }) => {
                let is_one_entry = command.iter().all(|write| write.entry == command[0].entry);
                if let Some(write) = index.or(is_one_entry.then_some(0)).and_then(|index| command.get(index)) {
                    if self.suspect.replace((write.entry, code)) == Some((write.entry, code)) {
                        let reason = format!("MongoDB error {code}: {:?}", message.replace('"', "'"));
                        return Err(ServerError::Refused { index: write.entry, code, reason });
                    } else if self.server.refuses_all(collection, code).await? {
                        return Err(ServerError::Outage(Some(code), message));
                    }
                }
                Err(ServerError::Unexplained { index, code, message })
            }
            outcome => outcome.map(drop),
        }
    }
}

/// Order matters only within a collection.
fn by_collection<'w, 'a>(writes: &'w [Write<'a>]) -> Vec<&'w Write<'a>> {
    let mut sorted: Vec<_> = writes.iter().collect();
    sorted.sort_by(|left, right| left.collection.cmp(&right.collection));
    sorted
}

/// The first write, and as many of the next as can share its command.
fn one_command<'s, 'w, 'a>(writes: &'s [&'w Write<'a>]) -> &'s [&'w Write<'a>] {
    let is_alike = |write: &&Write<'_>| write.verb == writes[0].verb && write.collection == writes[0].collection;
    &writes[..fitting(writes.iter().copied().take_while(is_alike), MAX_STATEMENTS)]
}

/// How many of the writes, up to `most`, are small enough together. The first always is.
fn fitting<'w, 'a: 'w>(writes: impl IntoIterator<Item = &'w Write<'a>>, most: usize) -> usize {
    let mut bytes = 0;
    let has_room = |(at, write): &(usize, &Write<'_>)| {
        bytes += write.statement.as_bytes().len();
        *at == 0 || bytes <= COMMAND_BYTES
    };
    writes.into_iter().take(most.min(MAX_STATEMENTS)).enumerate().take_while(has_room).count()
}
