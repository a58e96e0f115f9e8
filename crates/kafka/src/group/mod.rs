//! An app as a consumer group: which partitions an instance owns, where each starts, and how far it has come.

mod fencing;
mod metadata;
mod offset_tracker;
mod progress;
mod start;

pub use fencing::{fence_former_owners, transactional_id};
pub use metadata::{MetadataError, OffsetMetadata, Reset, StateMetadata};
pub use progress::{OwnedPartitions, PartitionProgress};
pub use start::{check_identities, check_range, starting_offsets, take_over};
