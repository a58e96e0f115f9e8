//! What the sink has taken since its last flush.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use leat_core::app::{Batch, Entry, SinkError, Span, Written};
use leat_core::{Message, Rejection, change, json, without_bom};

use super::columns::{Rules, Table};
use super::ledger::{self, Progress};
use super::options::{Batches, Format, Layout, Plain};
use super::spool::Spool;
use super::store::{Placing, Store};

/// All files are finished when they have so many times `--roll-size` together, which bounds the temporary file.
const MOST_ROLL_SIZES: u64 = 8;

#[derive(Default)]
pub struct Buffer {
    pub spool: Spool,
    /// By [`Progress::key`]. Each has the partition's dead letters, as [`ledger::push_letter`] writes them.
    pub spans: BTreeMap<String, (Span, Vec<u8>)>,
    /// The folders on the way to the files of a plain layout, which cannot be files too.
    folders: HashSet<String>,
    has_full_file: bool,
}

/// The columns of each table, which outlast a flush.
pub type Tables = BTreeMap<String, Table>;

impl Buffer {
    /// It takes all of the batch, or fails and takes nothing.
    pub fn add(
        &mut self,
        batch: &Batch,
        layout: &Layout,
        (store, tables): (&Store, &mut Tables),
    ) -> Result<Written, SinkError> {
        let follows =
            |span: &Span| self.spans.get(&Progress::key(&span.partition)).is_none_or(|(last, _)| last.to == span.from);
        if !batch.spans.iter().all(follows) {
            return Err(SinkError::Fenced);
        }
        self.spool.make_room().map_err(temporary_file_failed)?;
        let mut rejected = BTreeMap::new();
        for (index, entry) in batch.entries.iter().enumerate() {
            let outcome = match layout {
                Layout::Batches(batches) => self.add_to_batches(entry, batches, (store, tables)),
                Layout::Plain(plain) => self.add_plain(entry, plain, store),
            };
            rejected.extend(outcome.err().map(|reason| (index, Rejection::new(reason))));
        }
        for span in &batch.spans {
            self.spans.entry(Progress::key(&span.partition)).or_insert_with(|| (span.clone(), Vec::new())).0.to =
                span.to;
        }
        if !batch.spans.is_empty() {
            for (partition, letter) in
                batch.dead_letters(0..batch.entries.len(), |index| rejected.get(&index)).map_err(SinkError::Stop)?
            {
                self.spans
                    .entry(Progress::key(partition))
                    .and_modify(|(_, letters)| ledger::push_letter(letters, &letter));
            }
        }
        let flush_within = match layout {
            Layout::Batches(it) if !self.is_full(it) => it.roll_time,
            _ => Duration::ZERO,
        };
        Ok(Written { rejected: rejected.into_iter().collect(), flush_within: Some(flush_within), ..Written::default() })
    }

    fn is_full(&self, batches: &Batches) -> bool {
        self.has_full_file
            || self.spool.files.len() >= batches.max_open_files
            || self.spool.size() >= MOST_ROLL_SIZES * batches.roll_size
    }

    fn add_to_batches(
        &mut self,
        entry: &Entry,
        batches: &Batches,
        (store, tables): (&Store, &mut Tables),
    ) -> Result<(), String> {
        let (mut lines, mut extended) = (Vec::new(), Tables::new());
        for message in entry.to_write() {
            let text = str::from_utf8(payload(message)?).map(|text| without_bom(text).trim_ascii());
            let json = text.ok().filter(|text| batches.format != Format::JsonLines || json::read_value(text).is_some());
            let json = json.ok_or("the payload is not JSON; make it so with `transform`, or leave --format out")?;
            let mut folder = batches.path.folder_of(message)?;
            // The columns of one format mean nothing to another.
            folder.table.push_str(batches.extension().split('.').next().unwrap_or_default());
            if !self.spool.has(&folder.path) {
                store.local_size(&format!("{}{OWN_NAME}", folder.path))?;
            }
            if batches.format != Format::JsonLines {
                if let Some(field) = change::unavailable(&message.record).first() {
                    return Err(format!(
                        "the change leaves out the unchanged value of {field:?}, which the file would show as null. Set REPLICA \
                         IDENTITY FULL on its table, or put `audit` before the sink"
                    ));
                }
                let rules = Rules {
                    overrides: &batches.overrides,
                    is_csv: batches.format == Format::Csv,
                    its_type: message.types.payload.as_ref(),
                };
                let table =
                    extended.get(&folder.table).or(tables.get(&folder.table)).map_or_else(Cow::default, Cow::Borrowed);
                let wider = table.extended(json, &rules)?;
                extended.extend(wider.map(|table| (folder.table.clone(), table)));
            }
            lines.push((folder, json));
        }
        tables.append(&mut extended);
        for (folder, json) in lines {
            // JSON has a line end only between its values.
            let line: Vec<u8> =
                json.bytes().map(|byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).chain([b'\n']).collect();
            self.has_full_file |=
                self.spool.add(folder.path, &folder.table, &line, batches.roll_size) >= batches.roll_size;
        }
        Ok(())
    }

    fn add_plain(&mut self, entry: &Entry, plain: &Plain, store: &Store) -> Result<(), String> {
        let mut files: Vec<(String, Cow<'_, [u8]>)> = Vec::new();
        for message in entry.to_write() {
            let name = plain.name.of(message)?;
            let is_taken = |name: &str| self.spool.has(name) || files.iter().any(|(other, _)| other == name);
            let is_folder =
                self.folders.contains(&name) || files.iter().any(|(other, _)| folders_of(other).any(|it| it == name));
            if store.is_local() && (is_folder || folders_of(&name).any(is_taken)) {
                return Err(format!("the path {name:?} would be both a file and a folder"));
            }
            match (plain.placing, is_taken(&name) || store.local_size(&name)?.is_some()) {
                (Placing::Create, true) => {
                    return Err(format!("the file {name:?} is there already, and --mode is fail"));
                }
                (Placing::CreateOrIgnore, true) => {}
                _ => files.push((name, plain_bytes(payload(message)?, plain)?)),
            }
        }
        for (name, bytes) in files {
            self.folders.extend(folders_of(&name).map(str::to_owned));
            if plain.placing == Placing::Replace {
                self.spool.clear(&name);
            }
            self.spool.add(name, "", &bytes, u64::MAX);
        }
        Ok(())
    }
}

/// Stands for the name of a batch's file, when its folder is checked.
const OWN_NAME: &str = "_";

fn payload(message: &Message) -> Result<&[u8], String> {
    let advice =
        "the record is a tombstone, and a file has no way to say that. Put `audit` before the sink to keep deletes";
    message.record.value.as_deref().ok_or_else(|| advice.to_owned())
}

fn folders_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at])
}

fn plain_bytes<'p>(payload: &'p [u8], plain: &Plain) -> Result<Cow<'p, [u8]>, String> {
    let bytes = match plain.charset {
        None => return Ok(payload.into()),
        Some(charset) if charset.0 == encoding_rs::UTF_8 => payload.into(),
        Some(charset) => match str::from_utf8(payload).map(|text| charset.0.encode(text)) {
            Ok((bytes, _, false)) => bytes,
            _ => {
                return Err(format!(
                    "the payload has a character that {} lacks; leave --charset out",
                    charset.0.name()
                ));
            }
        },
    };
    Ok([&*bytes, b"\n"].concat().into())
}

pub fn temporary_file_failed(error: std::io::Error) -> SinkError {
    let folder = std::env::temp_dir();
    SinkError::Retry(format!(
        "cannot use a temporary file in {}: {error}. Make room there, or set TMPDIR",
        folder.display()
    ))
}
