use std::sync::LazyLock;

use prometheus::IntGaugeVec;

use crate::setup::Slot;

/// Registered once, as several sources can share a process.
static GAUGES: LazyLock<prometheus::Result<[IntGaugeVec; 2]>> = LazyLock::new(|| {
    let gauge = |name, help| prometheus::register_int_gauge_vec!(name, help, &["app"]);
    Ok([
        gauge("leat_slot_lag_bytes", "How much of PostgreSQL's log the source has yet to commit in Kafka.")?,
        gauge("leat_slot_retained_bytes", "How much of its log PostgreSQL keeps for the source's slot.")?,
    ])
});

/// An instance that stands by must not go on showing what it last saw, so dropping this removes the series.
pub struct SlotMetrics {
    pub app: String,
}

impl SlotMetrics {
    pub fn set(&self, slot: &Slot) {
        for (gauge, from) in GAUGES.iter().flatten().zip([slot.confirmed, slot.kept_from]) {
            gauge.with_label_values(&[&self.app]).set(slot.end.0.saturating_sub(from.0) as i64);
        }
    }
}

impl Drop for SlotMetrics {
    fn drop(&mut self) {
        GAUGES.iter().flatten().for_each(|gauge| drop(gauge.remove_label_values(&[&self.app])));
    }
}
