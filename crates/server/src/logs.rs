//! An instance's log: a file that it appends to, whether or not the server is running, as do those that replace it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::FallocateFlags;

use crate::data_dir;

/// How much of a log is kept. It is cut back to this once it has twice as much.
const KEPT: u64 = 32 << 20;
/// The most that one answer holds.
pub const PAGE: u64 = 256 << 10;
const COMPLAINT_LINES: usize = 3;

pub struct Log(pub PathBuf);

impl Log {
    pub fn open(&self) -> io::Result<File> {
        self.0.parent().map_or(Ok(()), data_dir::create_folder)?;
        data_dir::append_to(&self.0)
    }

    /// The whole lines after a position, or the last of them if they are many, and the position to go on from.
    pub fn since(&self, position: u64) -> (String, u64) {
        self.at_most(PAGE, position)
    }

    pub fn at_most(&self, bytes: u64, position: u64) -> (String, u64) {
        let read = || {
            let mut file = File::open(&self.0)?;
            let end = file.metadata()?.len();
            let (start, mut bytes) = (position.clamp(end.saturating_sub(bytes), end), Vec::new());
            file.seek(SeekFrom::Start(start))?;
            file.take(end - start).read_to_end(&mut bytes)?;
            let after_line = |newline: Option<usize>| newline.map_or(0, |at| at + 1);
            let last = after_line(bytes.iter().rposition(|&byte| byte == b'\n'));
            let first = after_line(bytes.iter().position(|&byte| byte == b'\n').filter(|_| start > position));
            io::Result::Ok((String::from_utf8_lossy(&bytes[first..last]).into_owned(), start + last as u64))
        };
        read().unwrap_or_default()
    }

    /// What the app has last said is wrong since a position or, with no such line, the last that it has said.
    pub fn complaint(&self, position: u64) -> String {
        let (text, _) = self.since(position);
        let complaints: Vec<_> = text.lines().filter_map(complaint).collect();
        let lines = match complaints.last() {
            Some(last) => vec![*last],
            None => text.lines().filter(|line| !line.trim().is_empty()).collect(),
        };
        lines[lines.len().saturating_sub(COMPLAINT_LINES)..].join("\n")
    }

    /// Frees the old part by making it a hole. Unlike a rotation this needs no help from the writers, and loses no
    /// line that they write meanwhile.
    pub fn trim(&self) -> io::Result<()> {
        let metadata = fs::metadata(&self.0)?;
        if metadata.blocks() * 512 > 2 * KEPT && metadata.len() > KEPT {
            let (file, hole) = (OpenOptions::new().write(true).open(&self.0)?, FallocateFlags::PUNCH_HOLE);
            rustix::fs::fallocate(file, hole | FallocateFlags::KEEP_SIZE, 0, metadata.len() - KEPT)?;
        }
        Ok(())
    }
}

/// The message of a warning or an error, as Leat and the JVM write them.
fn complaint(line: &str) -> Option<&str> {
    let of_leat = || {
        let (level, rest) = line.split_once(' ')?.1.trim_start().split_once(' ')?;
        let (app, message) = rest.split_once(": ")?;
        (["WARN", "ERROR"].contains(&level) && !app.contains(' ')).then_some(message)
    };
    ["error: ", "Error: ", "Caused by: "].iter().find_map(|start| line.strip_prefix(start)).or_else(of_leat)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_reader_gets_each_line_once_and_whole_however_the_writes_fall() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let log = Log(folder.path().join("new/app.log"));
        let (text, mut file) = ((0..500).map(|n| format!("é{n}\n")).collect::<String>(), log.open().unwrap());
        let (mut left, mut seen, mut position) = (text.as_bytes(), String::new(), 0);
        while let Some(piece) = left.split_off(..random.usize(1..20).min(left.len())).filter(|piece| !piece.is_empty())
        {
            file.write_all(piece).unwrap();
            let lines;
            (lines, position) = log.since(position);
            seen += &lines;
        }
        assert_eq!(seen, text);
    }

    #[test]
    fn a_long_log_keeps_its_end_and_frees_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log(folder.path().join("app.log"));
        let mut file = log.open().unwrap();
        file.write_all(&b"chatter\n".repeat((2 * KEPT / 8) as usize + 1000)).unwrap();
        log.trim().unwrap();
        file.write_all(b"now  WARN s.jdbc: paused: no database\nnow ERROR log-sink : a record: x\n").unwrap();
        assert!(fs::metadata(&log.0).unwrap().blocks() * 512 < KEPT + (1 << 20));
        assert!(log.since(0).0.starts_with("chatter\n"));
        assert_eq!(log.complaint(0), "paused: no database");
    }
}
