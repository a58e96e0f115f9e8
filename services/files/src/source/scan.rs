//! Finds the entry of each file, and so which files have something new.
//!
//! A file goes on with an entry only if it begins with all that the entry has read, and is that entry's file by one of
//! these, in this order:
//!
//! 1. Its identity. It may have been renamed, as in most rotations.
//! 2. Its name. It was replaced, as by an editor or by `rsync`, or its volume was copied.
//! 3. A name that rotation has made of the entry's, once the entry's own file has been truncated or deleted.
//!
//! Any other file is new, also if another had the same contents.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use leat_core::now_ms;

use super::cursor::Cursor;
use super::entry::{Entry, names_before_rotation};
use super::options::{Mode, SourceOptions};
use super::origin::{File, Origin};
use super::records::SAMPLE_BYTES;

/// A folder that looks empty, as while its volume is not mounted, must not be read again when its files are back.
const KEPT_WHEN_GONE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct Entries {
    pub all: BTreeMap<String, Entry>,
    /// The keys of those that have changed or gone since they were last put into a batch.
    pub changed: BTreeSet<String>,
    /// By identity, for each file that is not finished: its size and version, and since when it has had them.
    unchanged_since: HashMap<String, ((u64, String), Instant)>,
    /// Since when the file of each of these entries has had other contents. It may be a copy that is still being made.
    doubted_since: HashMap<String, Instant>,
}

/// A file that may have something new.
pub struct Work {
    pub file: File,
    pub key: String,
    /// Set if it has no entry yet.
    pub new: Option<Entry>,
    pub is_quiet: bool,
}

pub struct Scan {
    /// In the order to read them in.
    pub work: Vec<Work>,
    /// Those that were read to their ends, with the keys of their entries.
    pub finished: Vec<(String, File)>,
}

impl Entries {
    pub fn set(&mut self, key: String, entry: Entry) {
        if self.all.get(&key) != Some(&entry) {
            self.all.insert(key.clone(), entry);
            self.changed.insert(key);
        }
    }

    pub fn remove(&mut self, key: String) {
        self.all.remove(&key);
        self.changed.insert(key);
    }

    pub fn scan(&mut self, origin: &dyn Origin, options: &SourceOptions) -> io::Result<Scan> {
        let files = origin.list()?;
        let mut matching = Matching::new(origin, options, self, &files);
        matching.by_identity_and_name()?;
        matching.by_rotated_name()?;
        let Matching { found, taken, doubted, .. } = matching;
        let taken: HashSet<String> = taken.into_iter().map(str::to_owned).collect();
        let former = std::mem::take(&mut self.doubted_since);
        self.doubted_since = doubted
            .into_iter()
            .map(|key| (key.clone(), former.get(&key).copied().unwrap_or_else(Instant::now)))
            .collect();
        self.note_gone(&taken);

        let (mut scan, former) =
            (Scan { work: Vec::new(), finished: Vec::new() }, std::mem::take(&mut self.unchanged_since));
        // The former names of rotated files that cannot be read yet.
        let mut awaited = HashSet::new();
        for (file, found) in files.into_iter().zip(found) {
            let (key, new) = match found {
                Found::Entry(key) => {
                    let mut entry = self.all[&key].clone();
                    entry.follow(&file);
                    let is_finished = entry.has_finished(&file);
                    self.set(key.clone(), entry);
                    if is_finished {
                        scan.finished.push((key, file));
                        continue;
                    }
                    (key, None)
                }
                Found::RotatedUnseen(first_name) => some_new(Entry::new(&file, Some(first_name))),
                Found::Nothing if options.wants(&file.name) => some_new(Entry::new(&file, None)),
                Found::Nothing => continue,
                Found::Undecided => {
                    awaited.extend(names_before_rotation(&file.name).map(str::to_owned));
                    continue;
                }
            };
            let state = (file.size, file.version.clone());
            let since = former
                .get(&file.identity)
                .filter(|(known, _)| *known == state)
                .map_or_else(Instant::now, |(_, since)| *since);
            self.unchanged_since.insert(file.identity.clone(), (state, since));
            let (is_quiet, entry) = (since.elapsed() >= options.settle, new.as_ref().or(self.all.get(&key)));
            if is_quiet || entry.is_some_and(|entry| !must_be_complete(options, &file, entry)) {
                scan.work.push(Work { file, key, new, is_quiet });
            } else {
                awaited.extend(entry.and_then(|entry| entry.first_name.clone()));
            }
        }
        scan.work.retain(|work| work.new.is_none() || !awaited.contains(&work.file.name));
        // What is left of a rotated file is older than the file that has taken its place.
        scan.work.sort_by(|a, b| {
            (a.new.is_some(), a.file.modified_ms, &a.file.name).cmp(&(
                b.new.is_some(),
                b.file.modified_ms,
                &b.file.name,
            ))
        });
        Ok(scan)
    }

    fn note_gone(&mut self, taken: &HashSet<String>) {
        let now = now_ms();
        self.all.retain(|key, entry| {
            let is_kept =
                taken.contains(key) || entry.gone_ms.is_none_or(|gone| now - gone < KEPT_WHEN_GONE.as_millis() as i64);
            if !is_kept || !taken.contains(key) && entry.gone_ms.is_none() {
                entry.gone_ms = Some(now);
                self.changed.insert(key.clone());
            }
            is_kept
        });
    }
}

fn some_new((key, entry): (String, Entry)) -> (String, Option<Entry>) {
    (key, Some(entry))
}

/// Whether nothing of a file can be read while it may still be growing.
fn must_be_complete(options: &SourceOptions, file: &File, entry: &Entry) -> bool {
    // It may be the copy that comes before a truncation, which would be read twice.
    let may_be_copy = entry.offset == 0 && entry.first_name.is_some();
    let lacks_header = options.mode == Mode::Csv && entry.offset == 0 && file.size < SAMPLE_BYTES as u64;
    options.takes_whole_files() || file.is_gzip() || lacks_header || may_be_copy
}

enum Found {
    Nothing,
    Entry(String),
    /// It has a rotated name of this file, and contents that no entry has, as after two rotations during a stop.
    RotatedUnseen(String),
    Undecided,
}

struct Matching<'a> {
    origin: &'a dyn Origin,
    options: &'a SourceOptions,
    entries: &'a Entries,
    files: &'a [File],
    /// For each file.
    found: Vec<Found>,
    /// The keys of the entries that have a file.
    taken: HashSet<&'a str>,
    doubted: Vec<String>,
}

impl<'a> Matching<'a> {
    fn new(origin: &'a dyn Origin, options: &'a SourceOptions, entries: &'a Entries, files: &'a [File]) -> Self {
        let found = files.iter().map(|_| Found::Nothing).collect();
        Self { origin, options, entries, files, found, taken: HashSet::new(), doubted: Vec::new() }
    }

    fn by_identity_and_name(&mut self) -> io::Result<()> {
        // Two hard links have one identity, so the first round is for files that have their names too.
        for (by_identity, needs_name) in [(true, true), (true, false), (false, true)] {
            if self.found.iter().all(|found| !matches!(found, Found::Nothing)) {
                break;
            }
            let index = self.index(|entry| if by_identity { &entry.identity } else { &entry.name });
            for (at, file) in self.files.iter().enumerate() {
                let candidates =
                    index.get(if by_identity { &*file.identity } else { &*file.name }).into_iter().flatten();
                for (key, entry) in candidates.filter(|(_, entry)| (entry.name == file.name) == needs_name) {
                    // A name that was free in between is that of a new file, unless nothing about it has changed.
                    let may_be_it = by_identity
                        || entry.identity != file.identity && (entry.gone_ms.is_none() || entry.has_finished(file));
                    if may_be_it && matches!(self.found[at], Found::Nothing) && !self.taken.contains(key) {
                        self.try_entry(at, key, entry)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn try_entry(&mut self, at: usize, key: &'a str, entry: &Entry) -> io::Result<()> {
        let file = &self.files[at];
        let is_same = entry.identity == file.identity;
        let is_untouched =
            is_same && (entry.has_finished(file) || entry.finished.is_none() && entry.modified_ms == file.modified_ms);
        let may_go_on = entry.skipped == 0 || is_same && file.size >= entry.skipped;
        self.found[at] = match if is_untouched {
            Some(true)
        } else if may_go_on {
            self.begins_with(file, entry)?
        } else {
            Some(false)
        } {
            Some(true) => Found::Entry(key.to_owned()),
            Some(false) if entry.gone_ms.is_some() => return Ok(()),
            Some(false)
                if self.entries.doubted_since.get(key).map_or(Duration::ZERO, Instant::elapsed)
                    >= self.options.settle =>
            {
                return Ok(());
            }
            _ => {
                self.doubted.push(key.to_owned());
                Found::Undecided
            }
        };
        self.taken.insert(key);
        Ok(())
    }

    fn by_rotated_name(&mut self) -> io::Result<()> {
        let is_candidate = |at: &usize| {
            matches!(self.found[*at], Found::Nothing) && names_before_rotation(&self.files[*at].name).next().is_some()
        };
        let candidates: Vec<_> = (0..self.files.len()).filter(is_candidate).collect();
        let index = if candidates.is_empty() { HashMap::new() } else { self.index(Entry::original_name) };
        for at in candidates {
            let file = &self.files[at];
            let mut related: Vec<_> =
                names_before_rotation(&file.name).filter_map(|name| index.get(name)).flatten().collect();
            related.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.offset));
            for (key, entry) in &related {
                if self.doubted.iter().any(|doubted| doubted == key) {
                    self.found[at] = Found::Undecided;
                } else if !self.taken.contains(key) && file.modified_ms >= entry.modified_ms - 1000 {
                    match self.begins_with(file, entry)? {
                        Some(true) => {
                            self.found[at] = Found::Entry((*key).to_owned());
                            self.taken.insert(key);
                            break;
                        }
                        Some(false) => {}
                        None => self.found[at] = Found::Undecided,
                    }
                }
            }
            // Archives that are older than what the source has read are only for its pattern to choose.
            let oldest = related.iter().map(|(_, entry)| entry).min_by_key(|entry| entry.modified_ms);
            if let (Found::Nothing, Some(oldest)) = (&self.found[at], oldest)
                && (self.options.wants(&file.name) || file.modified_ms >= oldest.modified_ms)
            {
                self.found[at] = Found::RotatedUnseen(oldest.original_name().to_owned());
            }
        }
        Ok(())
    }

    /// `None` if the file has changed since it was listed.
    fn begins_with(&self, file: &File, entry: &Entry) -> io::Result<Option<bool>> {
        match Cursor::open(self.origin, self.options, file, entry) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(io::Error::other(format!("{}: {error}", file.name))),
            Ok(cursor) => Ok(Some(cursor.is_some())),
        }
    }

    fn index(&self, by: impl Fn(&'a Entry) -> &'a str) -> HashMap<&'a str, Vec<(&'a str, &'a Entry)>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        self.entries.all.iter().for_each(|(key, entry)| index.entry(by(entry)).or_default().push((&**key, entry)));
        index
    }
}
