//! NDJSON: a record for each line.

use bytes::Bytes;
use leat_core::{Record, id};
use serde::de::IgnoredAny;

use crate::content::without_bom;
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
    let lines = without_bom(body).split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        limit.check(line.len()).and_then(|()| check_json(line)).map_err(|refusal| refusal.at_line(number))?;
        let count = batch.records.len() + 1;
        share.grow_to(body.len() + count * cost_of_record)?;
        let mut record = Record { value: Some(body.slice_ref(line)), ..template.clone() };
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

fn check_json(line: &[u8]) -> Result<(), Refusal> {
    let text = str::from_utf8(line).map_err(|error| Refusal::bad_request(format!("not UTF-8: {error}")))?;
    serde_json::from_str(text).map(|IgnoredAny| ()).map_err(|error| {
        Refusal::bad_request(format!("not one JSON value: {}", error.to_string().replace(" line 1 ", " ")))
    })
}
