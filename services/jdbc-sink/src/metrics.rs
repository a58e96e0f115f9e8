use std::sync::LazyLock;

use prometheus::{IntCounter, IntCounterVec};

/// Registered once, as several sinks can share a process.
static IGNORED_FIELDS: LazyLock<prometheus::Result<IntCounterVec>> = LazyLock::new(|| {
    prometheus::register_int_counter_vec!(
        "leat_fields_ignored_total",
        "Fields of written records that were left out, since the table has no column for them.",
        &["app"]
    )
});

pub fn ignored_fields(app: &str) -> Result<IntCounter, String> {
    let family = IGNORED_FIELDS.as_ref().map_err(|error| format!("cannot register metrics: {error}"))?;
    Ok(family.with_label_values(&[app]))
}
