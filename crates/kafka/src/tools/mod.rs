//! What operators do to topics and groups: `leat tap`, `leat dlq`, `leat offsets` and `leat server`.

mod deleted;
pub mod dlq;
pub mod dlq_index;
mod group;
pub mod group_admin;
mod history;
mod left;
mod left_out;
pub mod offsets;
mod overwriting;
pub mod rewiring;
pub mod skip;
pub mod source_positions;
mod superseded;
pub mod tap;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use self::group::Group;
use crate::client::cluster::Cluster;
use crate::client::connection::Connection;
use crate::failure::Failure;

fn connect(connection: &Connection) -> Result<Arc<Cluster>, Failure> {
    Ok(Arc::new(Cluster::new(connection.clone(), "", CancellationToken::new())?))
}
