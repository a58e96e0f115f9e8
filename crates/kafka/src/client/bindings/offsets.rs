//! Offsets as the client holds them.
//!
//! Workaround (rdkafka 0.40): the crate panics on metadata that is not UTF-8, which other programs commit.

use std::collections::BTreeMap;
use std::ptr;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;

use super::{ClientError, c_text, items, owned_text};

#[derive(Clone, Debug)]
pub struct Committed {
    pub offset: i64,
    pub metadata: Vec<u8>,
}

/// By topic and partition.
pub type GroupOffsets = BTreeMap<(String, i32), Result<Committed, ClientError>>;

pub fn of_list(list: &TopicPartitionList) -> GroupOffsets {
    // SAFETY: the list is live.
    unsafe { read(list.ptr()) }
}

/// # Safety
/// `list` is null or live.
pub(super) unsafe fn read(list: *const sys::rd_kafka_topic_partition_list_t) -> GroupOffsets {
    // SAFETY: the caller's promise, and all of these borrow from the list.
    unsafe {
        let entries = list.as_ref().and_then(|list| items(list.elems, list.cnt as usize)).unwrap_or_default();
        let entry = |entry: &sys::rd_kafka_topic_partition_t| {
            let metadata = items(entry.metadata.cast::<u8>(), entry.metadata_size).unwrap_or_default().to_vec();
            let committed =
                ClientError::check(entry.err, ptr::null()).map(|()| Committed { offset: entry.offset, metadata });
            Some(((owned_text(entry.topic)?, entry.partition), committed))
        };
        entries.iter().filter_map(entry).collect()
    }
}

/// Where the partition ended at the client's last fetch. It is negative before the first.
pub fn last_seen_end(client: &NativeClient, topic: &str, number: i32) -> i64 {
    let (mut first, mut end) = (-1, -1);
    if let Ok(topic) = c_text(topic) {
        // SAFETY: the client is live, and the call only writes the two numbers.
        unsafe { sys::rd_kafka_get_watermark_offsets(client.ptr(), topic.as_ptr(), number, &mut first, &mut end) };
    }
    end
}
