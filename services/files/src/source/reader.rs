//! Scans for files, and reads them one after another.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use leat_core::app::{SourceBatch, SourceError, SourceReader, Start};

use super::cursor::Cursor;
use super::entry::Entry;
use super::options::SourceOptions;
use super::origin::Origin;
use super::records::OpenFile;
use super::scan::{Entries, Scan, Work};

/// The runner wants an answer this often, however long the pause between scans is.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// The pause is at least so many times as long as the scan, so that a large folder does not keep a core busy.
const PAUSE_FOR_EACH_SCAN: u32 = 4;

/// Its work blocks, so it moves to another thread for each poll.
pub struct Reader(Option<Box<Files>>);

struct Files {
    options: Arc<SourceOptions>,
    origin: Box<dyn Origin>,
    entries: Entries,
    work: VecDeque<Work>,
    open: Option<OpenFile>,
    next_scan: Instant,
    is_at_latest: bool,
    /// Whether every batch so far is committed.
    is_acknowledged: bool,
}

impl Reader {
    pub fn new(options: Arc<SourceOptions>, origin: Box<dyn Origin>, start: &Start) -> Result<Self, SourceError> {
        let mut entries = Entries::default();
        for key in start.positions.keys() {
            entries.all.extend(start.position(key)?.map(|entry| (key.clone(), entry)));
        }
        let (work, next_scan, is_at_latest) = (VecDeque::new(), Instant::now(), start.is_at_latest);
        Ok(Self(Some(Box::new(Files {
            options,
            origin,
            entries,
            work,
            open: None,
            next_scan,
            is_at_latest,
            is_acknowledged: true,
        }))))
    }
}

#[async_trait]
impl SourceReader for Reader {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        let mut files = self.0.take().ok_or_else(|| SourceError::Retry("a poll was interrupted".to_owned()))?;
        if files.open.is_none() && files.work.is_empty() && files.entries.changed.is_empty() && files.is_acknowledged {
            tokio::time::sleep(files.next_scan.saturating_duration_since(Instant::now()).min(LONGEST_WAIT)).await;
        }
        let mut filled = std::mem::take(batch);
        let (outcome, files, filled) = super::blocking(move || (files.fill(&mut filled), files, filled)).await?;
        outcome.map_err(|error| SourceError::Retry(format!("cannot read {}: {error}", files.origin.full_name(""))))?;
        (self.0, *batch) = (Some(files), filled);
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        self.0.iter_mut().for_each(|files| files.is_acknowledged = true);
        Ok(())
    }
}

impl Files {
    fn fill(&mut self, batch: &mut SourceBatch) -> io::Result<()> {
        let is_at_latest = std::mem::take(&mut self.is_at_latest);
        if is_at_latest {
            self.skip_existing()?;
        } else if self.open.is_none()
            && self.work.is_empty()
            && self.is_acknowledged
            && Instant::now() >= self.next_scan
        {
            self.scan()?;
        }
        let began = Instant::now();
        while !batch.is_full() && began.elapsed() < LONGEST_WAIT && self.read_next(batch)? {}
        // The rest only saves a later reader some work, and can wait for room.
        while (is_at_latest || !batch.is_full())
            && let Some(key) = self.entries.changed.pop_first()
        {
            match self.entries.all.get(&key) {
                Some(entry) => batch.set_position(key, entry),
                None => batch.remove_position(key),
            }
        }
        self.is_acknowledged &= batch.is_empty();
        Ok(())
    }

    fn scan(&mut self) -> io::Result<()> {
        let began = Instant::now();
        let Scan { work, finished } = self.entries.scan(&*self.origin, &self.options)?;
        self.next_scan =
            Instant::now() + self.options.delay.max(began.elapsed() * PAUSE_FOR_EACH_SCAN).min(self.options.delay * 60);
        self.work = work.into();
        for (key, file) in finished.into_iter().filter(|_| self.options.deletes) {
            if self.entries.all.get(&key).is_some_and(|entry| !entry.is_incomplete && entry.skipped == 0) {
                match self.origin.delete(&file) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    deleted => deleted.map(|()| self.entries.remove(key))?,
                }
            }
        }
        Ok(())
    }

    fn skip_existing(&mut self) -> io::Result<()> {
        for file in self.origin.list()?.iter().filter(|file| self.options.wants(&file.name)) {
            let (key, entry) = Entry::new(file, None);
            self.entries
                .set(key, Entry { skipped: file.size, finished: Some((file.size, file.version.clone())), ..entry });
        }
        Ok(())
    }

    /// Returns false if no file is waiting.
    fn read_next(&mut self, batch: &mut SourceBatch) -> io::Result<bool> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let Some(work) = self.work.pop_front() else { return Ok(false) };
                let Some(open) = self.open_file(work)? else { return Ok(true) };
                open
            }
        };
        let outcome = open.read(&*self.origin, &self.options, batch);
        let (key, entry) = open.position();
        let is_done = match outcome {
            // The next scan finds out what has become of it.
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            outcome => outcome.map_err(|error| io::Error::other(format!("{}: {error}", entry.name)))?,
        };
        if self.entries.all.get(&key) != Some(&entry) {
            batch.set_position(&key, &entry);
            self.entries.all.insert(key, entry);
        }
        self.open = Some(open).filter(|_| !is_done);
        Ok(true)
    }

    /// `None` if it has to wait for a later scan.
    fn open_file(&mut self, Work { file, key, new, is_quiet }: Work) -> io::Result<Option<OpenFile>> {
        let Some(entry) = new.as_ref().or(self.entries.all.get(&key)) else { return Ok(None) };
        if (self.options.takes_whole_files() || file.is_gzip()) && self.origin.is_being_written(&file) {
            return Ok(None);
        }
        match Cursor::open(&*self.origin, &self.options, &file, entry) {
            Ok(Some(cursor)) => return Ok(Some(OpenFile::new(key, cursor, is_quiet, &self.options))),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(io::Error::other(format!("{}: {error}", file.name)));
            }
            _ => {}
        }
        // So that the next scan does not take it for untouched.
        self.entries.all.entry(key).and_modify(|entry| entry.modified_ms -= 1);
        Ok(None)
    }
}
