//! What a stream remembers of itself in Kafka, and the handover from its old apps to its new ones.
//!
//! A consumer group knows only its own offsets, and Kafka forgets those a week after the app stops. So every stream has
//! a compacted topic, its [`Journal`]. It holds the stream's [`Wiring`], and each app's [`ProgressEntry`] in each
//! partition. For those who only watch, it also has an [`InstanceReport`] of each instance.
//!
//! An app that starts compares itself with the wiring. If it differs, the stream has been edited, and the app does not
//! join its group before a [`Handover`] has made its place: the old apps have stopped and left nothing behind, and each
//! new reader of a topic has been given the offsets at which the old one ended.

mod adoption;
mod blocker;
mod by_hand;
mod contents;
mod edit;
pub mod fused_topics;
mod handover;
mod held;
mod journal;
mod progress;
mod report;
mod start;
#[cfg(test)]
mod tests;
mod unfinished;
mod wiring;

pub use blocker::Blocker;
pub use contents::{JournalContents, JournalEntry};
pub use handover::{Desired, Handover};
pub use held::Held;
pub use journal::Journal;
pub use progress::{Activity, ProgressEntry, SinkProgress};
pub use report::InstanceReport;
pub use start::Start;
pub use unfinished::{UnfinishedWork, how_to_read, unread_topics};
pub use wiring::{KnownApp, Origin, Wiring, reached_by};
