//! Where a source keeps its positions when there is no Kafka.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use leat_core::app::Start;
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = "leat-state";

pub type Changes = Vec<(String, Option<String>)>;

/// A line of the file. This is a stored format.
#[derive(Deserialize, Serialize)]
struct Line {
    leat: u32,
    positions: Changes,
    /// Names the records that are about to be sent. Such a line moves no position: the next one does, once they have arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sending: Option<String>,
}

/// It has lines for each batch, and is written anew when most of those are out of date.
pub struct PositionFile {
    pub path: PathBuf,
    pub start: Start,
    /// The records that were on their way when the last run ended, and the positions that follow them.
    pub in_doubt: Option<(String, Changes)>,
    /// Locked for as long as the process runs.
    _lock: File,
    /// How many changes have been added since it was last written whole.
    added: usize,
}

impl PositionFile {
    const VERSION: u32 = 1;
    const LEAST_BEFORE_REWRITE: usize = 1000;

    pub fn open(path: PathBuf, is_at_latest: bool) -> Result<Self, String> {
        let failed = |error: io::Error| format!("cannot use {}: {error}", path.display());
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        let lock = File::create(path.with_added_extension("lock")).map_err(failed)?;
        lock.try_lock().map_err(|_| format!("another process is using {}; stop it first", path.display()))?;
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed)?,
        };
        let (mut start, mut in_doubt) = (Start { is_at_latest, ..Start::default() }, None);
        // A crash can leave the last line unfinished.
        for line in text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let line = serde_json::from_slice::<Line>(line).ok().filter(|line| line.leat == Self::VERSION);
            let unknown = || format!("{} is damaged or of a newer release; delete it to start over", path.display());
            in_doubt = match line.ok_or_else(unknown)? {
                Line { sending: Some(records), positions, .. } => Some((records, positions)),
                Line { positions, .. } => {
                    start.advance(positions);
                    None
                }
            };
        }
        Ok(Self { path, start, in_doubt, _lock: lock, added: usize::MAX })
    }

    /// Call it before any record of a batch is sent.
    pub fn begin(&mut self, records: String, positions: Changes) -> Result<(), String> {
        self.write(Line { leat: Self::VERSION, positions, sending: Some(records) })
    }

    pub fn commit(&mut self, positions: Changes) -> Result<(), String> {
        self.start.advance(positions.clone());
        self.write(Line { leat: Self::VERSION, positions, sending: None })
    }

    fn write(&mut self, line: Line) -> Result<(), String> {
        self.added = self.added.saturating_add(line.positions.len().max(1));
        let written = if self.added > Self::LEAST_BEFORE_REWRITE.max(self.start.positions.len()) {
            self.added = 0;
            let all = self.start.positions.iter().map(|(key, json)| (key.clone(), Some(json.clone())));
            let whole = Line { leat: Self::VERSION, positions: all.collect(), sending: None };
            let new = self.path.with_added_extension("new");
            write_lines(File::options().write(true).truncate(true), &new, &[whole, line])
                .and_then(|()| std::fs::rename(new, &self.path))
        } else {
            write_lines(File::options().append(true), &self.path, &[line])
        };
        written.map_err(|error| format!("cannot write {}: {error}", self.path.display()))
    }
}

/// They are on the disk when it returns, in a file that only its owner can read.
pub fn write_lines(options: &mut std::fs::OpenOptions, path: &Path, lines: &[impl Serialize]) -> io::Result<()> {
    let mut file = options.create(true).mode(0o600).open(path)?;
    let lines = lines.iter().map(|line| serde_json::to_string(line).map(|json| json + "\n"));
    file.write_all(lines.collect::<Result<String, _>>()?.as_bytes())?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_gives_back_its_positions_whatever_a_crash_has_left_at_its_end() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (path, mut expected, mut in_doubt) = (folder.path().join("a.positions"), Start::default(), None);
        for round in 0..8 {
            let mut file = PositionFile::open(path.clone(), true).unwrap();
            assert_eq!((&file.start.positions, file.start.is_at_latest), (&expected.positions, round == 0));
            assert_eq!(file.in_doubt, in_doubt);
            assert!(PositionFile::open(path.clone(), true).is_err_and(|error| error.contains("another process")));
            for batch in 0..8 {
                let change = |n: usize| (random.u8(..50).to_string(), random.bool().then(|| n.to_string()));
                let changes: Vec<_> = (0..200).map(change).collect();
                file.begin(batch.to_string(), changes.clone()).unwrap();
                in_doubt = Some((batch.to_string(), changes.clone()));
                if random.bool() {
                    expected.advance(changes.clone());
                    file.commit(changes).unwrap();
                    in_doubt = None;
                }
            }
            File::options().append(true).open(&path).unwrap().write_all(br#"{"leat":1,"posi"#).unwrap();
        }
    }
}
