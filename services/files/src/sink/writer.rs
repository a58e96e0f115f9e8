//! The sink itself: claims, and the steps of a flush.

use std::collections::{HashMap, HashSet};
use std::io::{Seek, Write};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use leat_core::Position;
use leat_core::app::{Batch, Claim, Destination, OpenContext, Partition, Sink, SinkError, Span, StoredOffset, Written};

use super::buffer::{Buffer, Tables, temporary_file_failed};
use super::columns::Table;
use super::encode::encode;
use super::ledger::{Ledger, Letters, Progress, State};
use super::options::{Layout, SinkOptions};
use super::spool::OpenFile;
use super::store::{OWN_FOLDER, Placing, Staged, Store};

/// Files of up to this size are sent several at a time. Larger ones go one by one, which bounds the memory.
const SMALL_FILE: u64 = 1 << 20;
const AT_ONCE: usize = 16;
/// The ledger keeps the columns of so many tables. A `--path` with more has values in it that are not tables' names.
const MOST_TABLES: usize = 500;

pub struct FileSink {
    options: SinkOptions,
    store: Option<Store>,
    label: String,
    /// Set once it has claimed partitions.
    ledger: Option<Ledger>,
    /// See [`Progress::owner`].
    owner: String,
    tables: Tables,
    buffer: Buffer,
    /// The buffer's files once they are staged, so that a flush which is tried again commits the same.
    flush: Option<Flush>,
    /// Some files of the last write may have their names.
    has_begun_publishing: bool,
}

struct Flush {
    id: String,
    files: Vec<Staged>,
    /// By [`Progress::key`].
    letters: HashMap<String, String>,
}

impl FileSink {
    pub fn new(options: SinkOptions) -> Self {
        let (store, label, ledger, tables, buffer, flush) = Default::default();
        Self { options, store, label, ledger, owner: random_name(), tables, buffer, flush, has_begun_publishing: false }
    }

    fn store(&self) -> Result<&Store, SinkError> {
        self.store.as_ref().ok_or_else(|| SinkError::Stop("the sink is not open".to_owned()))
    }

    fn drop_buffer(&mut self) {
        (self.buffer, self.flush) = Default::default();
    }

    /// Uploads the buffer's files and dead letters under names that no reader sees.
    async fn stage(&self) -> Result<Flush, SinkError> {
        let (store, id, spool) = (self.store()?, random_name(), &self.buffer.spool);
        let folder = self.ledger.as_ref().map_or_else(|| format!("{OWN_FOLDER}/staged"), Ledger::staging_folder);
        let (prefix, time) =
            (format!("{folder}/{}-{id}", self.owner), jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ").to_string());
        let stage = async |index: usize| {
            let OpenFile { path, table, .. } = &spool.files[index];
            let (format, target, placing) = match &self.options.layout {
                Layout::Plain(plain) => (None, path.clone(), plain.placing),
                Layout::Batches(it) => {
                    let name = format!("{path}{}-{time}-{id}-{index:04}.{}", self.label, it.extension());
                    (Some((it.format, it.compression)), name, Placing::Replace)
                }
            };
            let (contents, columns) =
                (spool.contents(&spool.files[index]), self.tables.get(table).map(|it| it.columns.clone()));
            let encoded =
                tokio::task::spawn_blocking(move || encode(&contents, format, &columns.unwrap_or_default())).await;
            let file = encoded
                .map_err(|panic| SinkError::Stop(format!("the sink has crashed: {panic}")))?
                .map_err(temporary_file_failed)?;
            let staged = format!("{prefix}-{index}");
            store.upload(&staged, file).await.map(|size| Staged { staged, target, size, placing })
        };
        let (mut files, mut letters) = (Vec::new(), HashMap::new());
        let (small, large): (Vec<_>, Vec<_>) =
            (0..spool.files.len()).partition(|&index| spool.files[index].size <= SMALL_FILE);
        for (indexes, at_once) in [(small, AT_ONCE), (large, 1)] {
            let staging: Vec<_> = indexes.into_iter().map(&stage).collect();
            files.extend(stream::iter(staging).buffered(at_once).try_collect::<Vec<_>>().await?);
        }
        for (index, (key, (_, stored))) in
            self.buffer.spans.iter().enumerate().filter(|(_, (_, (_, it)))| !it.is_empty())
        {
            let (name, mut file) =
                (format!("{prefix}-letters-{index}"), tempfile::tempfile().map_err(temporary_file_failed)?);
            file.write_all(stored).and_then(|()| file.rewind()).map_err(temporary_file_failed)?;
            store.upload(&name, file).await?;
            letters.insert(key.clone(), name);
        }
        Ok(Flush { id, files, letters })
    }

    /// The one write with which the buffer's records take effect.
    async fn commit(&mut self) -> Result<Vec<Staged>, SinkError> {
        let (Some(store), Some(flush)) = (&self.store, &self.flush) else { return Ok(Vec::new()) };
        let Some(ledger) = &mut self.ledger else {
            let mut files = Vec::new();
            flush.files.iter().for_each(|file| add_file(&mut files, file, store));
            return Ok(files);
        };
        let (spans, owner, tables) = (&self.buffer.spans, &self.owner, &self.tables);
        let state = ledger.update(|state| {
            if spans.keys().any(|key| state.partitions.get(key).is_some_and(|progress| progress.flush == flush.id)) {
                return Ok(());
            }
            for (key, (Span { partition, from, to }, _)) in spans {
                let is_ours = |it: &&mut Progress| {
                    it.owner == *owner && it.topic_id == *partition.topic_id && it.next_offset == *from
                };
                let progress = state.partitions.get_mut(key).filter(is_ours).ok_or(SinkError::Fenced)?;
                (progress.next_offset, progress.flush) = (*to, flush.id.clone());
                progress
                    .letters
                    .extend(flush.letters.get(key).map(|file| Letters { file: file.clone(), offsets: *from..*to }));
            }
            flush.files.iter().for_each(|file| add_file(&mut state.unpublished, file, store));
            for (name, table) in tables {
                if state.tables.len() < MOST_TABLES || state.tables.contains_key(name) {
                    let mut columns = table.columns.clone();
                    columns.merge(state.tables.get(name).unwrap_or(&table.columns));
                    state.tables.insert(name.clone(), columns);
                }
            }
            Ok(())
        });
        let state = state.await?;
        self.take_columns(&state);
        Ok(state.unpublished)
    }

    /// Those of other instances too, so that a file which two append to gets their records in the order of their commits.
    async fn publish(&mut self, files: Vec<Staged>) -> Result<(), SinkError> {
        let store = self.store()?;
        let mut targets = HashSet::new();
        let at_once = if files.iter().all(|file| targets.insert(&file.target)) { AT_ONCE } else { 1 };
        let publishing: Vec<_> = files.iter().map(|file| store.publish(file)).collect();
        stream::iter(publishing).buffered(at_once).try_collect::<()>().await?;
        if let Some(ledger) = self.ledger.as_mut().filter(|_| !files.is_empty()) {
            let published: HashSet<_> = files.iter().map(|file| &file.staged).collect();
            let forget = |state: &mut State| {
                state.unpublished.retain(|file| !published.contains(&file.staged));
                Ok(())
            };
            ledger.update(forget).await?;
        }
        Ok(())
    }

    fn take_columns(&mut self, state: &State) {
        let Layout::Batches(batches) = &self.options.layout else { return };
        let table = |(name, columns): (&String, &super::columns::Column)| {
            let mut columns = columns.clone();
            columns.apply(&batches.overrides, "");
            (name.clone(), Table::new(columns))
        };
        self.tables = state.tables.iter().map(table).collect();
    }
}

/// What is appended goes after what the file has, and after what is committed for it and may not be there yet.
fn add_file(unpublished: &mut Vec<Staged>, file: &Staged, store: &Store) {
    let mut file = file.clone();
    if let Placing::Append { at } = &mut file.placing {
        let ends =
            unpublished.iter().filter(|earlier| earlier.target == file.target).filter_map(|earlier| {
                match earlier.placing {
                    Placing::Append { at } => Some(at + earlier.size),
                    _ => None,
                }
            });
        *at = ends.chain(store.local_size(&file.target).ok().flatten()).max().unwrap_or(0);
    }
    unpublished.push(file);
}

fn random_name() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

#[async_trait]
impl Sink for FileSink {
    async fn open(&mut self, context: &OpenContext) -> Result<(), SinkError> {
        tempfile::tempfile().map_err(temporary_file_failed)?;
        let name = context.label.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "-");
        self.label = name.trim_start_matches('.').chars().take(100).collect();
        self.store = Some(Store::open(&self.options.location).await?);
        Ok(())
    }

    fn destination(&self) -> Option<Destination> {
        Some(Destination { database: self.store.as_ref()?.location.clone(), table: "its files".to_owned() })
    }

    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, SinkError> {
        let Some(first) = partitions.first() else { return Ok(Vec::new()) };
        let state = Ledger::new(self.store()?.clone(), &first.group).read().await?;
        Ok(partitions
            .iter()
            .map(|partition| state.partitions.get(&Progress::key(partition)).map(Progress::stored))
            .collect())
    }

    fn partitions_assigned(&mut self, _: Vec<Position>) {
        self.drop_buffer();
    }

    async fn claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, SinkError> {
        let Some(first) = claims.first() else { return Ok(Some(Vec::new())) };
        self.drop_buffer();
        let (mut ledger, owner) = (Ledger::new(self.store()?.clone(), &first.partition.group), random_name());
        let state = ledger.update(|state| claims.iter().try_for_each(|claim| take_over(state, claim, &owner))).await?;
        let mut stored = Vec::new();
        for progress in claims.iter().filter_map(|claim| state.partitions.get(&Progress::key(&claim.partition))) {
            stored.push(StoredOffset { dead_letters: ledger.read_letters(progress).await?, ..progress.stored() });
        }
        ledger.delete_garbage().await?;
        (self.ledger, self.owner) = (Some(ledger), owner);
        self.take_columns(&state);
        self.publish(state.unpublished).await.map(|()| Some(stored))
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let store = self.store()?.clone();
        self.has_begun_publishing = false;
        self.buffer.add(batch, &self.options.layout, (&store, &mut self.tables))
    }

    async fn flush(&mut self) -> Result<(), SinkError> {
        if self.flush.is_none() {
            self.flush = Some(self.stage().await?);
        }
        let committed = self.commit().await;
        if committed.as_ref().is_err_and(|error| *error == SinkError::Fenced) {
            self.drop_buffer();
        }
        self.has_begun_publishing = committed.is_ok();
        self.publish(committed?).await?;
        self.drop_buffer();
        Ok(())
    }

    fn would_repeat(&self) -> bool {
        self.has_begun_publishing
    }

    /// A sink that is idle is asked every few seconds, so this is the request that S3 charges least for.
    async fn probe(&mut self) -> Result<(), SinkError> {
        self.store()?.read(&format!("{OWN_FOLDER}/probe")).await.map(drop)
    }

    async fn forget_dead_letters(&mut self, published: &[Span]) -> Result<(), SinkError> {
        let (Some(store), Some(ledger)) = (&self.store, &mut self.ledger) else { return Ok(()) };
        let mut files = Vec::new();
        let forget = |state: &mut State| {
            for span in published {
                let Some(progress) = state.partitions.get_mut(&Progress::key(&span.partition)) else { continue };
                files.extend(progress.letters.iter().filter(|it| it.offsets.end <= span.to).map(|it| it.file.clone()));
                progress.keep_letters(span.to..i64::MAX);
            }
            Ok(())
        };
        ledger.update(forget).await?;
        for file in files {
            store.delete(&file).await?;
        }
        Ok(())
    }

    fn batch_limit(&self) -> usize {
        match &self.options.layout {
            Layout::Plain(plain) if !matches!(plain.placing, Placing::Append { .. }) => 500,
            _ => 5000,
        }
    }
}

fn take_over(state: &mut State, Claim { partition, start, overwrite }: &Claim, owner: &str) -> Result<(), SinkError> {
    let new = Progress { topic_id: partition.topic_id.to_string(), next_offset: *start, ..Progress::default() };
    let progress = state.partitions.entry(Progress::key(partition)).or_insert_with(|| new.clone());
    if let Some(overwrite) = overwrite.as_ref().filter(|_| progress.owner != owner) {
        if progress.stored() != (StoredOffset { dead_letters: Vec::new(), ..overwrite.expected.clone() }) {
            return Err(SinkError::Fenced);
        }
        // The records from the new offset on are read again, and those of an earlier topic are gone.
        progress.keep_letters(0..if progress.topic_id == new.topic_id { *start } else { 0 });
        *progress = Progress { version: overwrite.version, letters: std::mem::take(&mut progress.letters), ..new };
    }
    owner.clone_into(&mut progress.owner);
    Ok(())
}
