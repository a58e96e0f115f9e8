//! The options that every app with state takes, and what it declares with them.

use std::path::PathBuf;
use std::sync::Arc;

use leat_core::app::{NewProcessor, Stateful, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options, Size};

use crate::{MIN_MEMORY_BYTES, Stores};

pub const STATE_DIR: OptionSpec =
    OptionSpec::new("state-dir", Kind::Path, "On Kafka, where the local copy of the state is kept.")
        .default("leat-state");
pub const STATE_MEMORY: OptionSpec =
    OptionSpec::new("state-memory", Kind::Size, "On Kafka, the cache and write buffers of all partitions together.")
        .default("128MiB");

/// A declaration with only its main input, and no queries.
pub fn declare(options: &Options, processor: NewProcessor, fingerprint: String) -> Result<Stateful, OptionError> {
    let Size(memory) = options.require(&STATE_MEMORY)?;
    if memory < MIN_MEMORY_BYTES {
        return Err(STATE_MEMORY.error(format!("the least is {}MiB", MIN_MEMORY_BYTES >> 20)));
    }
    // With these the app sees other keys and rows in the same records.
    let decoding = ["key-format", "envelope"].into_iter().filter_map(|name| Some((name, options.given(name)?)));
    let decoding = decoding.filter(|(_, value)| !["json", "none"].contains(value));
    let fingerprint = decoding.fold(fingerprint, |all, (name, value)| format!("{all} --{name}={value}"));
    let folder = options.require::<PathBuf>(&STATE_DIR)?.join(options.given("group").unwrap_or_default());
    Ok(Stateful {
        processor,
        rekey: None,
        rekey_has_state: false,
        has_one_task: false,
        has_windows: false,
        accumulates: false,
        unchanged: Unchanged::default(),
        other: None,
        late_topic: None,
        fingerprint,
        storage: Arc::new(Stores::new(folder, memory)),
        queries: None,
    })
}
