//! What a stream remembers of itself in Kafka, and the handover from its old apps to its new ones.
//!
//! A consumer group knows only its own offsets, and Kafka forgets those a week after the app stops. So every stream has
//! a compacted topic, its [`Journal`]. It holds the stream's [`Wiring`], and each app's [`Progress`] in each partition.
//!
//! An app that starts compares itself with the wiring. If it differs, the stream has been edited, and the app does not
//! join its group before a [`Handover`] has made its place: the old apps have stopped and left nothing behind, and each
//! new reader of a topic has been given the offsets at which the old one ended.

mod adoption;
mod by_hand;
mod contents;
mod edit;
mod handover;
mod journal;
mod leftovers;
mod obstacle;
mod progress;
#[cfg(test)]
mod tests;
mod wiring;

pub use contents::{Contents, Entry};
pub use handover::{Handover, Wish};
pub use journal::Journal;
pub use leftovers::{Leftovers, unread_topics};
pub use obstacle::Obstacle;
pub use progress::{Activity, Progress, SinkProgress, Start};
pub use wiring::{KnownApp, Origin, Wiring};
