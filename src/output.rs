//! Standard output.

use std::fmt::Display;
use std::io::{self, Write};

/// If the reader has gone, as `head` does, the command has nothing left to do.
pub fn write(bytes: &[u8]) -> Result<(), String> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|error| format!("cannot write to standard output: {error}")),
    }
}

pub fn line(text: impl Display) -> Result<(), String> {
    write(format!("{text}\n").as_bytes())
}

pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<(), String> {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.len() + 2));
        line(cells.collect::<String>().trim_end())
    })
}

/// `1 record`, `2 records`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
