//! NDJSON: a record for each line.

use bytes::Bytes;
use leat_core::{Record, id, text};
use serde::de::IgnoredAny;

use crate::limits::{Share, SizeLimit};
use crate::refusal::Refusal;

/// The records of one request, and for a batch the line that each stood on.
pub struct Records {
    pub records: Vec<Record>,
    pub line_numbers: Vec<usize>,
}

/// Gives each line the key and headers of `template`. One bad line refuses them all.
pub fn split(body: &Bytes, template: &Record, limit: SizeLimit, share: &mut Share) -> Result<Records, Refusal> {
    // Short lines under long headers would otherwise take far more memory than the body does.
    let cost_of_record = size_of::<Record>() + template.size();
    let mut batch = Records { records: Vec::new(), line_numbers: Vec::new() };
    let lines = text::lines(as_text(body)?).map(str::trim_ascii).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        limit.check(line.len()).and_then(|()| check_json(line)).map_err(|refusal| refusal.at_line(number))?;
        let count = batch.records.len() + 1;
        share.grow_to(body.len() + count * cost_of_record)?;
        let mut record = Record { value: Some(body.slice_ref(line.as_bytes())), ..template.clone() };
        // By its place among the records, so that blank lines change no id.
        match id::of(template) {
            Some(_) => id::extend(&mut record, count),
            None => id::set_random_part(&mut record, count as u32),
        }
        batch.records.push(record);
        batch.line_numbers.push(number);
    }
    Ok(batch)
}

fn as_text(body: &[u8]) -> Result<&str, Refusal> {
    str::from_utf8(body).map_err(|error| {
        let up_to_fault = String::from_utf8_lossy(&body[..=error.valid_up_to()]);
        let refusal = Refusal::bad_request("not UTF-8; convert it, or name its charset in the Content-Type");
        refusal.at_line(text::lines(&up_to_fault).count())
    })
}

fn check_json(line: &str) -> Result<(), Refusal> {
    serde_json::from_str(line).map(|IgnoredAny| ()).map_err(|error| {
        let cause = error.to_string().replace(" line 1 ", " ");
        let fix = if error.is_eof() {
            "; each record must be whole on its line, with no array around them"
        } else if cause.starts_with("trailing characters") {
            "; put each record on a line of its own, with no comma after it (curl -d joins lines: use --data-binary)"
        } else {
            ""
        };
        Refusal::bad_request(format!("not one JSON value: {cause}{fix}"))
    })
}
