//! The dashboard's files, which are built into the binary as they are written.

use axum::Router;

pub const PATH: &str = "/dashboard/";

pub fn routes() -> Router {
    Router::new()
}
