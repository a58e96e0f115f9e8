//! An app as a consumer group: its membership, where it starts, and how far it has come.

mod bookmark;
mod lane;
mod member;
mod start;
mod subscription;

pub use bookmark::{Bookmark, Reset, StateMark};
pub use lane::{Lane, offset_list};
pub use member::{Assignment, Member, stable_ends};
pub use start::{check_identities, check_range, fence_former_owners, lanes, take_over, transactional_id};
pub use subscription::subscribed_topics;
