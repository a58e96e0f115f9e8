#![allow(clippy::unwrap_used)]

mod conformance;
mod reading;
mod writing;

use std::path::Path;

/// The path and the contents of each file that a reader would see, in the order of their paths.
fn files_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let files = walk.filter_entry(|it| it.file_name() != "_leat").flatten().filter(|it| it.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    files.map(|file| (name(file.path()), std::fs::read(file.path()).unwrap())).collect()
}
