//! From the spooled records of a file to its bytes.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use flate2::write::GzEncoder;
use leat_core::{Decimal, json};

use super::columns::Column;
use super::options::{Compression, Format};
use super::parquet::ParquetWriter;
use super::spool::Contents;

/// Gives a temporary file, at its start. With no format the contents stay as they are.
pub fn encode(contents: &Contents, format: Option<(Format, Compression)>, columns: &Column) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    let mut output = BufWriter::with_capacity(256 << 10, &mut file);
    match format {
        None => contents.for_each_piece(|piece| output.write_all(piece))?,
        Some((Format::Parquet, compression)) => {
            let mut writer = ParquetWriter::new(&mut output, columns, compression)?;
            contents.for_each_line(|json| Ok(writer.write(json)?))?;
            writer.finish()?;
        }
        Some((format, Compression::Gzip)) => {
            let mut gzip = GzEncoder::new(&mut output, flate2::Compression::new(3));
            write_text(&mut gzip, contents, format, columns).and_then(|()| gzip.try_finish())?;
        }
        Some((format, Compression::Zstd)) => {
            let mut zstd = zstd::Encoder::new(&mut output, 0)?;
            write_text(&mut zstd, contents, format, columns).and_then(|()| zstd.do_finish())?;
        }
        Some((format, _)) => write_text(&mut output, contents, format, columns)?,
    }
    output.flush()?;
    drop(output);
    file.rewind().map(|()| file)
}

fn write_text(output: &mut dyn Write, contents: &Contents, format: Format, columns: &Column) -> io::Result<()> {
    let (Format::Csv, Column::Group(columns)) = (format, columns) else {
        return contents.for_each_piece(|piece| output.write_all(piece));
    };
    let mut output = BufWriter::with_capacity(64 << 10, output);
    write_row(&mut output, columns.keys().map(|name| Some(guarded(name))))?;
    contents.for_each_line(|record| {
        let mut values = vec!["null"; columns.len()];
        json::scan_object(record, |name, json| {
            columns.get_index_of(&*name).into_iter().for_each(|at| values[at] = json)
        })?;
        let cell = |json: &str| {
            (json != "null").then(|| json::read_string(json).map_or_else(|_| json.to_owned(), |text| guarded(&text)))
        };
        write_row(&mut output, values.into_iter().map(cell))
    })?;
    output.flush()
}

/// A spreadsheet runs a cell that starts with one of these signs as a formula, unless a `'` comes first.
fn guarded(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula && Decimal::parse(text).is_none() { format!("'{text}") } else { text.to_owned() }
}

/// Null is an empty cell, and an empty text is `""`. Some spreadsheets also divide cells at `;` or a tab.
fn write_row(output: &mut impl Write, cells: impl Iterator<Item = Option<String>>) -> io::Result<()> {
    let mut row = Vec::new();
    for cell in cells {
        row.push(match cell {
            Some(text) if text.is_empty() || text.contains([',', ';', '\t', '"', '\n', '\r']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            cell => cell.unwrap_or_default(),
        });
    }
    // Readers pass over an empty line.
    writeln!(output, "{}", if row == [""] { "\"\"".to_owned() } else { row.join(",") })
}
