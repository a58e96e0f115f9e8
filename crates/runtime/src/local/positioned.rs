//! Runs a source with a position where there is no Kafka.
//!
//! Its positions are in a file, which is written once a batch has gone as far as it can. So a clean stop repeats
//! nothing, and a crash or an outage of a sink can repeat one batch.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use leat_core::Record;
use leat_core::app::{DeliveryOutcome, OpenContext, Outlet, PositionedSource, SourceBatch, SourceError, Start};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{Backoff, Health};

const FOLDER: &str = "leat-state";
const PART: &str = "source";
const IDLE_PAUSE: Duration = Duration::from_millis(50);
/// Each record is a submission of its own, so that a rejection stops no other. So many go through the apps together.
const MOST_RECORDS: usize = 1000;

pub struct LocalSource {
    source: Box<dyn PositionedSource>,
    context: OpenContext,
    health: Health,
    file: PositionFile,
}

impl LocalSource {
    /// `name` tells its positions from those of other sources in this folder.
    pub fn new(
        source: Box<dyn PositionedSource>,
        (name, is_at_latest): (&str, bool),
        context: OpenContext,
        health: Health,
    ) -> Result<Self, String> {
        let file = PositionFile::open(Path::new(FOLDER).join(format!("{name}.positions")), is_at_latest)?;
        let path = file.path.display();
        tracing::info!(app = context.label, "its position is kept in {path}; delete that file to start over");
        Ok(Self { source, context, health, file })
    }

    pub async fn check(&self) -> Result<(), String> {
        let mut backoff = Backoff::default();
        loop {
            match self.source.check().await {
                Err(SourceError::Retry(reason)) => self.health.not_ready(PART, &reason),
                outcome => return outcome.map_err(|error| error.to_string()),
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }

    pub async fn run(mut self, outlet: Outlet, stop: CancellationToken) -> Result<(), String> {
        let mut backoff = Backoff::default();
        loop {
            match self.read(&outlet, &stop, &mut backoff).await {
                Err(SourceError::Retry(reason)) => self.health.not_ready(PART, &reason),
                outcome => return outcome.map_err(|error| error.to_string()),
            }
            stop.run_until_cancelled(tokio::time::sleep(backoff.next_wait())).await;
        }
    }

    async fn read(
        &mut self,
        outlet: &Outlet,
        stop: &CancellationToken,
        backoff: &mut Backoff,
    ) -> Result<(), SourceError> {
        let opening = self.source.read_from(self.file.start.clone(), &self.context);
        let Some(mut reader) = stop.run_until_cancelled(opening).await.transpose()? else { return Ok(()) };
        loop {
            let mut batch = SourceBatch::new(MOST_RECORDS, usize::MAX);
            if stop.run_until_cancelled(reader.poll(&mut batch)).await.transpose()?.is_none() {
                return Ok(());
            }
            if batch.is_empty() && !self.file.start.is_at_latest {
                tokio::time::sleep(IDLE_PAUSE).await;
            } else if self.deliver(outlet, stop, batch.records).await {
                self.file.add(batch.positions.into_iter().collect()).map_err(SourceError::Stop)?;
                reader.acknowledge().await?;
            }
            self.health.clear(PART);
            backoff.reset();
        }
    }

    /// Tries until every record is taken or rejected. Returns false if the app stops before that.
    async fn deliver(&self, outlet: &Outlet, stop: &CancellationToken, mut records: Vec<Record>) -> bool {
        let mut backoff = Backoff::default();
        loop {
            let submit = async |record: &Record| match SourceBatch::unreadable(record) {
                Some(rejection) => DeliveryOutcome::Rejected { index: 0, rejection },
                None => outlet.submit(vec![record.clone()]).await,
            };
            let mut failure = None;
            for (index, outcome) in join_all(records.iter().map(submit)).await.into_iter().enumerate() {
                match outcome {
                    DeliveryOutcome::Accepted => {}
                    DeliveryOutcome::Rejected { rejection, .. } => {
                        let id = leat_core::id::of(&records[index]).unwrap_or("a record");
                        tracing::warn!(app = self.context.label, "{id} is rejected: {rejection}");
                    }
                    DeliveryOutcome::Unknown(reason) => {
                        failure = Some((index, reason));
                        break;
                    }
                }
            }
            let Some((index, reason)) = failure else { return true };
            // The later ones go again too, or an earlier change of a row could end up as its last.
            records.drain(..index);
            self.health.not_ready(PART, &reason);
            if stop.run_until_cancelled(tokio::time::sleep(backoff.next_wait())).await.is_none() {
                return false;
            }
        }
    }
}

/// A line of the file. This is a stored format.
#[derive(Deserialize, Serialize)]
struct Line {
    leat: u32,
    positions: Vec<(String, Option<String>)>,
}

/// It has a line for each batch, and is written anew when most of those are out of date.
struct PositionFile {
    path: PathBuf,
    start: Start,
    /// Locked for as long as the process runs.
    _lock: File,
    /// How many changes have been added since it was last written whole.
    added: usize,
}

impl PositionFile {
    const VERSION: u32 = 1;
    const LEAST_BEFORE_REWRITE: usize = 1000;

    fn open(path: PathBuf, is_at_latest: bool) -> Result<Self, String> {
        let failed = |error: io::Error| format!("cannot use {}: {error}", path.display());
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        let lock = File::create(path.with_added_extension("lock")).map_err(failed)?;
        lock.try_lock().map_err(|_| format!("another process is using {}; stop it first", path.display()))?;
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed)?,
        };
        let mut start = Start { is_at_latest, ..Start::default() };
        // A crash can leave the last line unfinished.
        for line in text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let line = serde_json::from_slice::<Line>(line).ok().filter(|line| line.leat == Self::VERSION);
            let unknown = || format!("{} is damaged or of a newer release; delete it to start over", path.display());
            start.advance(line.ok_or_else(unknown)?.positions);
        }
        Ok(Self { path, start, _lock: lock, added: usize::MAX })
    }

    fn add(&mut self, positions: Vec<(String, Option<String>)>) -> Result<(), String> {
        self.start.advance(positions.clone());
        self.added = self.added.saturating_add(positions.len().max(1));
        let written = if self.added > Self::LEAST_BEFORE_REWRITE.max(self.start.positions.len()) {
            self.added = 0;
            let all = self.start.positions.iter().map(|(key, json)| (key.clone(), Some(json.clone())));
            let new = self.path.with_added_extension("new");
            write_line(File::options().write(true).truncate(true), &new, all.collect())
                .and_then(|()| std::fs::rename(new, &self.path))
        } else {
            write_line(File::options().append(true), &self.path, positions)
        };
        written.map_err(|error| format!("cannot write {}: {error}", self.path.display()))
    }
}

fn write_line(
    options: &mut std::fs::OpenOptions,
    path: &Path,
    positions: Vec<(String, Option<String>)>,
) -> io::Result<()> {
    let mut file = options.create(true).mode(0o600).open(path)?;
    file.write_all(format!("{}\n", serde_json::json!(Line { leat: PositionFile::VERSION, positions })).as_bytes())?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_gives_back_its_positions_whatever_a_crash_has_left_at_its_end() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (path, mut expected) = (folder.path().join("a.positions"), Start::default());
        for round in 0..5 {
            let mut file = PositionFile::open(path.clone(), true).unwrap();
            assert_eq!((&file.start.positions, file.start.is_at_latest), (&expected.positions, round == 0));
            assert!(PositionFile::open(path.clone(), true).is_err_and(|error| error.contains("another process")));
            for _ in 0..8 {
                let change = |n: usize| (random.u8(..50).to_string(), random.bool().then(|| n.to_string()));
                let changes: Vec<_> = (0..200).map(change).collect();
                expected.advance(changes.clone());
                file.add(changes).unwrap();
            }
            File::options().append(true).open(&path).unwrap().write_all(br#"{"leat":1,"posi"#).unwrap();
        }
    }
}
