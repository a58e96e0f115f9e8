//! The records of the files that are not finished. They wait in one temporary file, so that neither memory nor the number
//! of descriptors grows with `--roll-size` or with the number of paths.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const MOST_IN_MEMORY: usize = 4 << 20;

#[derive(Default)]
pub struct Spool {
    pub files: Vec<OpenFile>,
    /// The index of the file that takes the next record of each path.
    current: HashMap<String, usize>,
    disk: Option<Arc<File>>,
    on_disk: u64,
    in_memory: usize,
}

pub struct OpenFile {
    /// The folder of a batch, or else the file itself.
    pub path: String,
    /// See [`Folder::table`](super::path::Folder::table).
    pub table: String,
    pub size: u64,
    /// Each has whole records.
    pieces: Vec<Range<u64>>,
    latest: Vec<u8>,
}

/// What a file holds, for another thread.
pub struct Contents {
    disk: Option<Arc<File>>,
    pieces: Vec<Range<u64>>,
    latest: Vec<u8>,
}

impl Spool {
    pub fn size(&self) -> u64 {
        self.on_disk + self.in_memory as u64
    }

    pub fn has(&self, path: &str) -> bool {
        self.current.contains_key(path)
    }

    /// It goes into a new file if the path's has reached `roll_size`. Returns the size of its file.
    pub fn add(&mut self, path: String, table: &str, bytes: &[u8], roll_size: u64) -> u64 {
        let index = match self.current.get(&path) {
            Some(&index) if self.files[index].size < roll_size => index,
            _ => {
                self.current.insert(path.clone(), self.files.len());
                self.files.push(OpenFile {
                    path,
                    table: table.to_owned(),
                    size: 0,
                    pieces: Vec::new(),
                    latest: Vec::new(),
                });
                self.files.len() - 1
            }
        };
        let file = &mut self.files[index];
        file.latest.extend_from_slice(bytes);
        (file.size, self.in_memory) = (file.size + bytes.len() as u64, self.in_memory + bytes.len());
        file.size
    }

    /// Empties the path's file, if it has one.
    pub fn clear(&mut self, path: &str) {
        if let Some(file) = self.current.get(path).map(|&index| &mut self.files[index]) {
            self.in_memory -= std::mem::take(&mut file.latest).len();
            (file.size, file.pieces) = (0, Vec::new());
        }
    }

    /// Call it before a batch is added, so that a full disk fails none of that halfway.
    pub fn make_room(&mut self) -> io::Result<()> {
        if self.in_memory < MOST_IN_MEMORY {
            return Ok(());
        }
        let disk = match &self.disk {
            Some(disk) => disk,
            None => self.disk.insert(tempfile::tempfile()?.into()),
        };
        for file in self.files.iter_mut().filter(|file| !file.latest.is_empty()) {
            disk.write_all_at(&file.latest, self.on_disk)?;
            let length = std::mem::take(&mut file.latest).len();
            file.pieces.push(self.on_disk..self.on_disk + length as u64);
            (self.on_disk, self.in_memory) = (self.on_disk + length as u64, self.in_memory - length);
        }
        Ok(())
    }

    pub fn contents(&self, file: &OpenFile) -> Contents {
        Contents { disk: self.disk.clone(), pieces: file.pieces.clone(), latest: file.latest.clone() }
    }
}

impl Contents {
    pub fn for_each_piece(&self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = Vec::new();
        for (piece, disk) in self.pieces.iter().zip(self.disk.iter().cycle()) {
            buffer.resize((piece.end - piece.start) as usize, 0);
            disk.read_exact_at(&mut buffer, piece.start).and_then(|()| visit(&buffer))?;
        }
        visit(&self.latest)
    }

    pub fn for_each_line(&self, mut visit: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        self.for_each_piece(|piece| {
            str::from_utf8(piece).map_err(io::Error::other)?.split_terminator('\n').try_for_each(&mut visit)
        })
    }
}
