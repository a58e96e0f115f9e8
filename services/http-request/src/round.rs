//! Which calls one write makes and in what order, and whose fault a 500 is. No I/O.
//!
//! A 500 is the record's fault if the server takes calls that began later and still refuses this one. If no other call
//! can show that, the record is waited for. After `--error-timeout`, the next record of its key is tried in its place,
//! and with no such record it is given up, unless the one before it was too.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use leat_core::app::{Entry, Unfinished, Written};
use leat_core::{Message, Position, Record, Rejection, id};
use url::Origin;

use crate::caller::{CallError, Outcome, Success};

/// Past either of these a write starts no more calls, so that the runner can commit what is done.
const TIME_BUDGET: Duration = Duration::from_secs(5);
const REPLY_BUDGET: usize = 16 << 20;
/// How many more 500s a record may cause once others are known to pass.
const STRIKES: u32 = 3;
/// When more records than this get 500 and none passes, it is an outage however long it lasts.
const MAX_SUSPECTS: usize = 3;

/// What is carried from one write to the next.
pub struct History {
    timeout: Duration,
    calls: u64,
    /// The entries that the runner will offer again, so that their finished calls are not repeated.
    unfinished: Vec<(Option<Position>, Record, Progress)>,
    gave_up_since_success: bool,
}

impl History {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, calls: 0, unfinished: Vec::new(), gave_up_since_success: false }
    }

    fn recall(&mut self, entry: &Entry) -> Option<Progress> {
        let is_same = |(origin, record, _): &(_, _, _)| *origin == entry.origin && *record == entry.original;
        Some(self.unfinished.remove(self.unfinished.iter().position(is_same)?).2)
    }
}

#[derive(Default)]
struct Progress {
    /// How many of the entry's messages are done with.
    sent: usize,
    replies: Vec<Message>,
    reply_bytes: usize,
    rejection: Option<Rejection>,
    suspicion: Option<Suspicion>,
}

/// A message has got 500, and nothing else since.
struct Suspicion {
    server: Origin,
    reason: String,
    first_call: u64,
    since: Instant,
    /// Counted from when a later call to the server succeeded.
    strikes: Option<u32>,
}

impl Suspicion {
    fn verdict(&self) -> Rejection {
        Rejection::new(format!("{} (again and again, for this record alone)", self.reason))
    }
}

/// One call, in the order of starting.
pub struct Turn {
    entry: usize,
    number: u64,
}

pub struct Round<'a> {
    entries: &'a [Entry],
    history: &'a mut History,
    progress: Vec<Progress>,
    /// For each entry, the next with the same key.
    successors: Vec<Option<usize>>,
    ready: BTreeSet<usize>,
    /// For an entry that is tried ahead of its turn, the suspects that it has passed.
    overtaken: HashMap<usize, Vec<usize>>,
    latest_success: HashMap<Origin, u64>,
    outage: Option<(String, Option<Duration>)>,
    reply_bytes: usize,
    /// Set by the first call.
    deadline: Option<Instant>,
}

impl<'a> Round<'a> {
    pub fn new(entries: &'a [Entry], history: &'a mut History) -> Self {
        let progress: Vec<_> = entries.iter().map(|entry| history.recall(entry).unwrap_or_default()).collect();
        history.unfinished.clear();
        let mut round = Self {
            reply_bytes: progress.iter().map(|progress| progress.reply_bytes).sum(),
            successors: vec![None; entries.len()],
            ready: BTreeSet::new(),
            overtaken: HashMap::new(),
            latest_success: HashMap::new(),
            outage: None,
            deadline: None,
            entries,
            history,
            progress,
        };
        let mut last_of_key = HashMap::new();
        for index in 0..entries.len() {
            let Some(message) = round.pending(index) else { continue };
            // A client's retry makes two records with one id. Sent together, one of them would get 409.
            let key = message.record.key.as_deref().or_else(|| message.record.headers.get(id::HEADER));
            match key.and_then(|key| last_of_key.insert(key, index)) {
                Some(earlier) => round.successors[earlier] = Some(index),
                None => drop(round.ready.insert(index)),
            }
        }
        round
    }

    /// The earliest message that may be sent now.
    pub fn next(&mut self) -> Option<(Turn, &'a Message)> {
        // The first call is always made, or a write might never get anywhere.
        let is_spent = self.deadline.is_some_and(|at| at < Instant::now() || self.reply_bytes > REPLY_BUDGET);
        if is_spent || self.outage.is_some() {
            return None;
        }
        let entry = self.ready.pop_first()?;
        self.deadline.get_or_insert_with(|| Instant::now() + TIME_BUDGET);
        self.history.calls += 1;
        Some((Turn { entry, number: self.history.calls }, self.pending(entry)?))
    }

    pub fn record_outcome(&mut self, turn: Turn, outcome: Outcome) {
        let earlier = self.progress[turn.entry].suspicion.take();
        match outcome {
            Ok(success) => self.succeed(&turn, success),
            Err(CallError::Rejected(rejection)) => self.reject(turn.entry, rejection),
            Err(CallError::ServerError { server, reason }) => self.suspect(&turn, earlier, server, reason),
            Err(CallError::Outage { reason, retry_after }) => {
                if self.outage.as_ref().is_none_or(|(_, longest)| retry_after > *longest) {
                    self.outage = Some((reason, retry_after));
                }
                return;
            }
        }
        if self.pending(turn.entry).is_none() {
            self.release_successor(turn.entry);
        } else if self.progress[turn.entry].suspicion.is_none() {
            self.ready.insert(turn.entry);
        }
    }

    pub fn finish(mut self) -> Written {
        self.weigh_suspicions();
        let from = (0..self.entries.len()).find(|&index| self.pending(index).is_some());
        let mut written = Written { unfinished: from.map(|from| self.unfinished(from)), ..Written::default() };
        for (index, (entry, progress)) in self.entries.iter().zip(self.progress).enumerate() {
            if from.is_some_and(|from| index >= from) {
                self.history.unfinished.push((entry.origin.clone(), entry.original.clone(), progress));
            } else {
                written.rejected.extend(progress.rejection.map(|rejection| (index, rejection)));
                written.replies.extend(progress.replies.into_iter().map(|reply| (index, reply)));
            }
        }
        written
    }

    fn pending(&self, index: usize) -> Option<&'a Message> {
        let progress = &self.progress[index];
        self.entries[index].to_write().get(progress.sent).filter(|_| progress.rejection.is_none())
    }

    fn suspicions(&self) -> impl Iterator<Item = (usize, &Suspicion)> {
        self.progress.iter().enumerate().filter_map(|(index, progress)| Some((index, progress.suspicion.as_ref()?)))
    }

    fn is_overdue(&self, suspicion: &Suspicion) -> bool {
        suspicion.strikes.is_none() && suspicion.since.elapsed() >= self.history.timeout
    }

    fn release_successor(&mut self, index: usize) {
        if let Some(successor) = self.successors[index] {
            self.ready.insert(successor);
            if let Some(suspects) = self.overtaken.remove(&index) {
                self.overtaken.insert(successor, suspects);
            }
        }
    }

    fn succeed(&mut self, turn: &Turn, Success { server, reply }: Success) {
        if let Some(server) = server {
            // They can no longer be sent in order, and the server has just shown that it works.
            for index in self.overtaken.get(&turn.entry).cloned().unwrap_or_default() {
                if let Some(suspicion) = self.progress[index].suspicion.take_if(|found| found.server == server) {
                    self.reject(index, suspicion.verdict());
                }
            }
            let latest = self.latest_success.entry(server).or_default();
            *latest = turn.number.max(*latest);
            self.history.gave_up_since_success = false;
        }
        let size = reply.as_ref().map_or(0, |reply| reply.record.size());
        let progress = &mut self.progress[turn.entry];
        progress.sent += 1;
        progress.replies.extend(reply);
        progress.reply_bytes += size;
        self.reply_bytes += size;
        if progress.replies.len() > 1 && progress.reply_bytes > REPLY_BUDGET {
            let reason =
                format!("its replies come to more than {} MiB; split it in an app of its own", REPLY_BUDGET >> 20);
            self.reject(turn.entry, Rejection::new(reason));
        }
    }

    fn reject(&mut self, index: usize, rejection: Rejection) {
        self.reply_bytes -= self.progress[index].reply_bytes;
        self.progress[index] = Progress { rejection: Some(rejection), ..Progress::default() };
    }

    fn suspect(&mut self, turn: &Turn, earlier: Option<Suspicion>, server: Origin, reason: String) {
        let is_repeat = earlier.is_some();
        let suspicion = match earlier {
            Some(earlier) => Suspicion { server, reason, strikes: earlier.strikes.map(|count| count + 1), ..earlier },
            None => Suspicion { server, reason, first_call: turn.number, since: Instant::now(), strikes: None },
        };
        if suspicion.strikes == Some(STRIKES) {
            return self.reject(turn.entry, suspicion.verdict());
        }
        if is_repeat && self.is_overdue(&suspicion) && self.suspicions().count() < MAX_SUSPECTS {
            self.overtaken.entry(turn.entry).or_default().push(turn.entry);
            self.release_successor(turn.entry);
        }
        self.progress[turn.entry].suspicion = Some(suspicion);
    }

    /// Only after the round, since a later call may be answered before an earlier one.
    fn weigh_suspicions(&mut self) {
        for suspicion in self.progress.iter_mut().filter_map(|progress| progress.suspicion.as_mut()) {
            if self.latest_success.get(&suspicion.server).is_some_and(|&call| call > suspicion.first_call) {
                suspicion.strikes.get_or_insert(0);
            }
        }
        if let [(index, suspicion)] = self.suspicions().collect::<Vec<_>>()[..]
            && self.is_overdue(suspicion)
            && self.successors[index].is_none()
            && self.outage.is_none()
            && !self.history.gave_up_since_success
        {
            self.reject(index, suspicion.verdict());
            self.history.gave_up_since_success = true;
        }
    }

    fn unfinished(&mut self, from: usize) -> Unfinished {
        let (reason, retry_after) = match (self.outage.take(), &self.progress[from].suspicion) {
            (Some(outage), _) => outage,
            (None, Some(suspicion)) => (suspicion.reason.clone(), None),
            (None, None) => ("committing the calls made so far".to_owned(), Some(Duration::ZERO)),
        };
        Unfinished { from, reason, retry_after }
    }
}
