//! The bytes of one file from its entry's offset on, and the entry's account of those that are taken.

use std::io::{self, ErrorKind, Read};

use crc32fast::Hasher;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::entry::{Entry, Piece};
use super::options::SourceOptions;
use super::origin::{File, Origin};

const READ_BYTES: usize = 256 << 10;
const TAIL_BYTES: usize = 1024;
/// A file that has grown is read again up to its offset, to see that it was only appended to. Past this size that would
/// take too long for a busy log, and only its tail is compared.
const LARGEST_REREAD: u64 = 16 << 20;

pub struct Cursor {
    pub file: File,
    pub entry: Entry,
    input: Box<dyn Read + Send>,
    /// From `start` on it has what is read and not yet taken. Up to [`TAIL_BYTES`] before that are kept.
    buffer: Vec<u8>,
    start: usize,
    pub is_at_end: bool,
}

impl Cursor {
    /// `None` unless the file begins with all that the entry has read.
    pub fn open(origin: &dyn Origin, options: &SourceOptions, file: &File, entry: &Entry) -> io::Result<Option<Self>> {
        let (Piece(tail_bytes, _), mut entry) = (entry.tail, entry.clone());
        let is_unchanged_size = entry.finished.as_ref().is_some_and(|(size, _)| *size == file.size);
        let may_seek =
            entry.offset > LARGEST_REREAD && entry.identity == file.identity && !entry.is_decoded && !is_unchanged_size;
        let from = if may_seek { entry.offset.saturating_sub(tail_bytes as u64) } else { 0 };
        let input =
            if may_seek { origin.open(file, from)? } else { decoded(origin, options, file, &mut entry.is_decoded)? };
        let mut cursor = Self { file: file.clone(), entry, input, buffer: Vec::new(), start: 0, is_at_end: false };
        let (mut left, mut hasher) = (cursor.entry.offset - from, Hasher::new());
        while left > 0 {
            match cursor.fill() {
                Err(error) if is_damage(&error) => return Ok(None),
                Ok(()) if cursor.rest().is_empty() => return Ok(None),
                filled => filled?,
            }
            let count = usize::try_from(left).unwrap_or(usize::MAX).min(cursor.rest().len());
            hasher.update(&cursor.rest()[..count]);
            (cursor.start, left) = (cursor.start + count, left - count as u64);
        }
        let expected = if may_seek { cursor.entry.tail.1 } else { cursor.entry.crc };
        cursor.entry.follow(file);
        Ok((hasher.finalize() == expected).then_some(cursor))
    }

    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Reads more, unless it is at the end.
    pub fn fill(&mut self) -> io::Result<()> {
        let dropped = self.start.saturating_sub(TAIL_BYTES);
        self.buffer.drain(..dropped);
        self.start -= dropped;
        // As much again as there is, so that a long record is not searched over and over.
        let wanted = READ_BYTES.max(self.rest().len());
        self.is_at_end = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    /// Moves the entry past so many bytes.
    pub fn take(&mut self, count: usize) {
        let taken = &self.buffer[self.start..self.start + count];
        let mut hasher = Hasher::new_with_initial(self.entry.crc);
        hasher.update(taken);
        self.entry.lines += line_ends(taken, self.buffer[..self.start].last().copied());
        (self.entry.crc, self.entry.offset, self.start) =
            (hasher.finalize(), self.entry.offset + count as u64, self.start + count);
        self.entry.tail = Piece::of(&self.buffer[self.start.saturating_sub(TAIL_BYTES)..self.start]);
    }

    /// The number of the line in which a place in the rest is.
    pub fn line_at(&self, at: usize) -> u64 {
        self.entry.lines + line_ends(&self.rest()[..at], self.buffer[..self.start].last().copied()) + 1
    }
}

/// A carriage return alone ends a line too.
fn line_ends(bytes: &[u8], before: Option<u8>) -> u64 {
    let follows_return = |at: usize| at.checked_sub(1).map_or(before, |at| Some(bytes[at])) == Some(b'\r');
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| bytes[at] == b'\r' || !follows_return(at)).count() as u64
}

/// From its start. `is_decoded` is set if these are other bytes than the file's own.
pub fn decoded(
    origin: &dyn Origin,
    options: &SourceOptions,
    file: &File,
    is_decoded: &mut bool,
) -> io::Result<Box<dyn Read + Send>> {
    let mut input = origin.open(file, 0)?;
    *is_decoded = file.is_gzip() && file.size > 0;
    if *is_decoded {
        input = Box::new(MultiGzDecoder::new(input));
    }
    if options.takes_whole_files() {
        return Ok(input);
    }
    let mut start = Vec::new();
    match input.by_ref().take(3).read_to_end(&mut start) {
        // The first read of its records meets it again.
        Err(error) if is_damage(&error) => return Ok(Box::new(MultiGzDecoder::new(origin.open(file, 0)?))),
        read => read?,
    };
    *is_decoded |= options.charset.is_some() || encoding_rs::Encoding::for_bom(&start).is_some();
    let mut decoding = DecodeReaderBytesBuilder::new();
    decoding.encoding(options.charset.map(|charset| charset.0)).bom_override(true).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoding.build(io::Cursor::new(start).chain(input))))
}

/// Whether the error says that a file is not valid gzip, or is cut short.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
        && error.raw_os_error().is_none()
}
