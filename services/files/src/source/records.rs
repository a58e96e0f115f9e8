//! Makes the records of one file, by `--mode`.

use std::borrow::Cow;
use std::io::{self, Read};

use bytes::{Bytes, BytesMut};
use leat_core::app::SourceBatch;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Header, Headers, Record, id};
use leat_split::{Csv, CsvHeader};

use super::cursor::{self, Cursor};
use super::entry::{Entry, Piece};
use super::options::{Location, Mode, SourceOptions};
use super::origin::Origin;

/// A CSV file's separator and header are found in so much of it.
pub const SAMPLE_BYTES: usize = 64 << 10;
const SEQUENCE_NUMBER: &str = "sequenceNumber";
const INSTEAD: &str = "A replay cannot fix that: deliver it again in a new file, and discard this letter";

pub struct OpenFile {
    cursor: Cursor,
    sender: Sender,
    /// It has not changed for `--settle`.
    is_quiet: bool,
    header: Option<CsvHeader>,
}

/// Numbers the records of a file, and gives them their headers.
struct Sender {
    key: String,
    name: String,
    /// Those that all its records share.
    headers: Headers,
    is_numbered: bool,
    /// These two are the entry's.
    records: u64,
    unended: Option<Piece>,
    arena: BytesMut,
}

impl OpenFile {
    pub fn new(key: String, cursor: Cursor, is_quiet: bool, options: &SourceOptions) -> Self {
        let (name, mut headers, is_numbered) =
            (cursor.file.name.clone(), Headers::default(), !options.takes_whole_files());
        let content_type = match options.mode {
            Mode::Contents => "application/octet-stream",
            Mode::Lines => "text/plain",
            Mode::Csv | Mode::Ref => wire::DEFAULT_CONTENT_TYPE,
        };
        let mut values = vec![
            (wire::CONTENT_TYPE, HeaderValue::text(content_type)),
            ("file_name", HeaderValue::text(name.rsplit('/').next().unwrap_or(&name))),
            ("file_relativePath", HeaderValue::text(&name)),
        ];
        if is_numbered {
            let zero = || HeaderValue::int(0);
            values.extend([
                ("correlationId", HeaderValue::text(&key)),
                ("sequenceSize", zero()),
                (SEQUENCE_NUMBER, zero()),
            ]);
        }
        wire::set(&mut headers, &values);
        // The list of types keeps it, and each record gets its own value.
        headers.remove(&[SEQUENCE_NUMBER]);
        let Entry { records, unended, .. } = cursor.entry;
        let sender = Sender { key, name, headers, is_numbered, records, unended, arena: BytesMut::new() };
        Self { cursor, sender, is_quiet, header: None }
    }

    /// Its key, and its entry after the records so far.
    pub fn position(&self) -> (String, Entry) {
        let Sender { key, records, unended, .. } = &self.sender;
        (key.clone(), Entry { records: *records, unended: *unended, ..self.cursor.entry.clone() })
    }

    /// Adds records until the batch is full. Returns whether the file has no more for now.
    pub fn read(&mut self, origin: &dyn Origin, options: &SourceOptions, batch: &mut SourceBatch) -> io::Result<bool> {
        let outcome = match options.takes_whole_files() {
            true => self.read_whole(origin, options, batch).map(|()| true),
            false => self.read_units(origin, options, batch),
        };
        match outcome {
            Err(error) if cursor::is_damage(&error) => {
                self.give_up(
                    batch,
                    &format!("is not valid gzip: {error}. A whole copy in its place is read on from there"),
                );
                Ok(true)
            }
            outcome => outcome,
        }
    }

    fn read_whole(&mut self, origin: &dyn Origin, options: &SourceOptions, batch: &mut SourceBatch) -> io::Result<()> {
        let (cursor, largest) = (&mut self.cursor, options.largest_record);
        if options.mode == Mode::Ref {
            self.sender
                .send(batch, Ok(serde_json::Value::from(origin.full_name(&cursor.file.name)).to_string().as_bytes()));
            self.finish();
            return Ok(());
        }
        cursor.fill()?;
        if cursor.rest().is_empty() && self.sender.records > 0 && !cursor.entry.is_incomplete {
            self.finish();
            return Ok(());
        }
        let has_grown = cursor.entry.offset > 0;
        if has_grown {
            let entry = Entry { offset: 0, crc: 0, ..cursor.entry.clone() };
            *cursor = Cursor::open(origin, options, &cursor.file, &entry)?.ok_or(io::ErrorKind::NotFound)?;
        }
        while !cursor.is_at_end && cursor.rest().len() <= largest {
            cursor.fill()?;
        }
        if cursor.rest().len() > largest {
            let advice = "Read it with --mode=lines, or raise --max-record-size, and then touch it";
            self.give_up(batch, &format!("has more than {largest} bytes. {advice}"));
        } else {
            // An object cannot be seen before it is whole, so a longer one is another.
            let was_cut = has_grown && matches!(options.location, Location::Folder { .. });
            let unit = if was_cut { Err((cursor.rest(), self.sender.grown("it"))) } else { Ok(cursor.rest()) };
            self.sender.send(batch, unit);
            cursor.take(cursor.rest().len());
            cursor.entry.is_incomplete = false;
            self.finish();
        }
        Ok(())
    }

    fn read_units(
        &mut self,
        origin: &dyn Origin,
        options: &SourceOptions,
        batch: &mut SourceBatch,
    ) -> io::Result<bool> {
        if options.mode == Mode::Csv && self.header.is_none() && !self.find_header(origin, options, batch)? {
            return Ok(true);
        }
        while !batch.is_full() {
            let (taken, cursor) = (self.send_units(ended(self.cursor.rest()).len(), batch), &mut self.cursor);
            if taken > 0 {
                cursor.take(taken);
            } else if cursor.rest().len() > options.largest_record {
                self.reject_first_line(options, batch)?;
            } else if !cursor.is_at_end {
                cursor.fill()?;
            } else if !cursor.rest().is_empty() && (!self.is_quiet || origin.may_end_within_a_line(&cursor.file)) {
                return Ok(true);
            } else if self.send_unended(batch) {
                self.finish();
                return Ok(true);
            } else {
                self.reject_first_line(options, batch)?;
            }
        }
        Ok(false)
    }

    /// Returns false if the file has none that can be used.
    fn find_header(
        &mut self,
        origin: &dyn Origin,
        options: &SourceOptions,
        batch: &mut SourceBatch,
    ) -> io::Result<bool> {
        let Cursor { file, entry, .. } = &mut self.cursor;
        let (mut sample, is_new) = (Vec::new(), entry.offset == 0 || entry.sample == 0);
        let wanted = if is_new { SAMPLE_BYTES } else { entry.sample };
        cursor::decoded(origin, options, file, &mut false)?.take(wanted as u64).read_to_end(&mut sample)?;
        if is_new {
            sample.truncate(if sample.len() == SAMPLE_BYTES { ended(&sample).len() } else { sample.len() });
            entry.sample = sample.len();
        }
        if file.size < SAMPLE_BYTES as u64 && sample.trim_ascii().is_empty() {
            self.finish();
            return Ok(false);
        }
        let fault = match Csv::new(&as_text(&sample)).map(Csv::into_header) {
            Err(error) => format!("cannot be read as CSV, in {error}"),
            Ok((_, 0)) => format!("has no header row in its first {SAMPLE_BYTES} bytes"),
            Ok((_, data_start)) if str::from_utf8(&sample[..data_start]).is_err() => {
                "has a header that is not UTF-8; save it as UTF-8, or name its --charset".to_owned()
            }
            Ok((header, data_start)) => {
                if self.cursor.entry.offset == 0 {
                    self.cursor.fill()?;
                    self.cursor.take(data_start.min(self.cursor.rest().len()));
                    self.cursor.entry.is_incomplete = false;
                }
                self.header = Some(header);
                return Ok(true);
            }
        };
        if self.cursor.file.size < SAMPLE_BYTES as u64 && origin.is_being_written(&self.cursor.file) {
            return Ok(false);
        }
        self.give_up(batch, &format!("{fault}. The file is read once it is corrected"));
        Ok(false)
    }

    /// Sends the lines or rows in the first `length` bytes of the rest, and returns how many bytes it is done with.
    fn send_units(&mut self, length: usize, batch: &mut SourceBatch) -> usize {
        let Self { cursor, sender, header, .. } = self;
        let (piece, mut done) = (&cursor.rest()[..length], 0);
        let mut send = |end: usize, value: Result<&[u8], &str>| {
            let (text, start) = (trimmed(&piece[done..end]), end - without_line_ends(&piece[done..end]).len());
            done = end;
            // It is this line that was sent before it had its end.
            let unended = sender.unended.take_if(|_| !text.is_empty());
            let is_sent = text.is_empty() || unended.is_some_and(|unended| unended == Piece::of(text));
            if !is_sent && cursor.entry.offset + end as u64 > cursor.entry.skipped {
                let located = |cause| (text, format!("line {}: {cause}. {INSTEAD}", cursor.line_at(start)));
                let unit = match value.map_err(located) {
                    Ok(value) if unended.is_some() => {
                        Err((value, sender.grown(&format!("line {}", cursor.line_at(start)))))
                    }
                    unit => unit,
                };
                sender.send(batch, unit);
            }
            !batch.is_full()
        };
        let Some(header) = header else {
            let mut start = 0;
            let ends = memchr::memchr2_iter(b'\n', b'\r', piece).map(|at| at + 1).chain([length]);
            ends.into_iter().all(|end| send(end, Ok(trimmed(&piece[std::mem::replace(&mut start, end)..end]))));
            return done;
        };
        let text = as_text(piece);
        header.rows(&text).all(|(range, json)| match str::from_utf8(&piece[range.clone()]) {
            Ok(_) => send(range.end, json.as_ref().map(String::as_bytes).map_err(String::as_str)),
            Err(_) => send(range.end, Err("the row is not UTF-8; save the file as UTF-8, or name its --charset")),
        });
        if done == 0 && header.is_blank(&text) { length } else { done }
    }

    /// The offset stays before it, since a writer that has only paused will go on with the same line. Returns false if the
    /// rest has several lines, and is not one row.
    fn send_unended(&mut self, batch: &mut SourceBatch) -> bool {
        let (length, piece) = (self.cursor.rest().len(), Piece::of(trimmed(self.cursor.rest())));
        if length > 0 && self.send_units(length, batch) == 0 {
            if !ended(self.cursor.rest()).is_empty() {
                return false;
            } else if self.sender.unended != Some(piece) {
                self.reject(length, "a quote opens a cell and never closes it", batch);
            }
        }
        self.sender.unended = (length > 0).then_some(piece);
        true
    }

    /// For a line that is too long, or a row of CSV whose quote never closes. The lines after it may be good ones.
    fn reject_first_line(&mut self, options: &SourceOptions, batch: &mut SourceBatch) -> io::Result<()> {
        self.cursor.take(self.cursor.rest().len() - without_line_ends(self.cursor.rest()).len());
        if let Some(end) =
            memchr::memchr2(b'\n', b'\r', self.cursor.rest()).filter(|end| *end <= options.largest_record)
        {
            self.reject(end, "a quote opens a cell and never closes it", batch);
            self.cursor.take(end);
            return Ok(());
        }
        let cause = format!("it has more than {} bytes, of which this letter has the first", options.largest_record);
        self.reject(self.cursor.rest().len().min(1000), &cause, batch);
        self.cursor.entry.is_incomplete = true;
        loop {
            let end = memchr::memchr2(b'\n', b'\r', self.cursor.rest());
            self.cursor.take(end.unwrap_or(self.cursor.rest().len()));
            if end.is_some() || self.cursor.is_at_end {
                return Ok(());
            }
            self.cursor.fill()?;
        }
    }

    fn reject(&mut self, length: usize, cause: &str, batch: &mut SourceBatch) {
        let reason = format!("line {}: {cause}. {INSTEAD}", self.cursor.line_at(0));
        self.sender.send(batch, Err((&self.cursor.rest()[..length], reason)));
    }

    /// It is tried again only once it has changed.
    fn give_up(&mut self, batch: &mut SourceBatch, fault: &str) {
        self.sender.send(batch, Err((b"", format!("the file {fault}; discard this letter"))));
        self.cursor.entry.is_incomplete = true;
        self.finish();
    }

    fn finish(&mut self) {
        self.cursor.entry.finished = Some((self.cursor.file.size, self.cursor.file.version.clone()));
    }
}

impl Sender {
    /// The reason for the whole of what the last record had a part of. As a record it would double that part.
    fn grown(&self, what: &str) -> String {
        format!(
            "{what} has grown since the record {}-{} was made of it, and this letter has all of it. Undo that record, deliver this in \
             a new file, and discard the letter. If its writer pauses, raise --settle, or have it rename the file when it is done",
            self.key, self.records
        )
    }

    /// The error is what could not be read, and why.
    fn send(&mut self, batch: &mut SourceBatch, unit: Result<&[u8], (&[u8], String)>) {
        let (value, fault) = unit.map_or_else(|(text, reason)| (text, Some(reason)), |value| (value, None));
        self.records += 1;
        let id = format!("{}-{}", self.key, self.records);
        // Spring reads it as an `Integer`.
        let number = self.is_numbered.then(|| (self.records % (1 << 31)).to_string());
        let own = [Header::new(id::HEADER, id.as_bytes())]
            .into_iter()
            .chain(number.as_ref().map(|it| Header::new(SEQUENCE_NUMBER, it.as_bytes())));
        self.arena.reserve(if self.arena.capacity() < 1024 { 64 << 10 } else { 0 });
        let record = Record {
            headers: Headers::pack(self.headers.iter().chain(own), &mut self.arena),
            ..Record::of(Bytes::copy_from_slice(value))
        };
        match fault {
            Some(reason) => batch.push_unreadable(record, &format!("{}: {reason}", self.name)),
            None => batch.push(record),
        }
    }
}

/// Up to and with the last line end.
fn ended(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1)]
}

/// Without those at its start.
fn without_line_ends(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count()..]
}

/// Without line ends at either side.
fn trimmed(bytes: &[u8]) -> &[u8] {
    let bytes = without_line_ends(bytes);
    &bytes[..bytes.len() - bytes.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count()]
}

/// With `?` for each byte that is not UTF-8, so that all keep their places.
fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    let replaced = || {
        bytes.utf8_chunks().flat_map(|chunk| [chunk.valid().to_owned(), "?".repeat(chunk.invalid().len())]).collect()
    };
    str::from_utf8(bytes).map_or_else(|_| Cow::Owned(replaced()), Cow::Borrowed)
}
