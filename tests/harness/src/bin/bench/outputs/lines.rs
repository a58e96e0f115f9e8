//! The file that takes the log sink's standard output.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::{Output, Roll};
use crate::purchases::{Purchases, id_in};
use crate::servers::Bench;

pub struct Lines(NamedTempFile);

impl Lines {
    pub fn new(bench: &Bench) -> Self {
        Self(NamedTempFile::new_in(&bench.folder).unwrap())
    }
}

impl Output for Lines {
    fn name(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn last_write(&self) -> Option<SystemTime> {
        Some(self.0.as_file().metadata().unwrap().modified().unwrap())
    }

    fn check(&mut self, purchases: &Purchases, ids: Range<usize>) {
        let mut roll = Roll::new(ids);
        for line in BufReader::new(File::open(&self.0).unwrap()).lines().map(Result::unwrap) {
            let value = line.split_once(" : ").unwrap().1;
            let id = id_in(value).unwrap_or_else(|| panic!("{line} has no purchase"));
            assert_eq!(value, purchases.json(id));
            roll.mark(id);
        }
        roll.expect(|_| true);
        self.0.as_file().set_len(0).unwrap();
    }
}
