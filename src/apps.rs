//! The catalog of Leat's own apps: the steps, and those in `services/`, which `build.rs` lists.

use std::sync::LazyLock;

use leat_core::app::Role;
use leat_topology::Catalog;

pub static BUILT_IN: LazyLock<Catalog> = LazyLock::new(|| {
    let services = include!(concat!(env!("OUT_DIR"), "/services.rs"));
    let mut apps = [&leat_steps::ALL[..], &services.concat()].concat();
    apps.sort_by_key(|app| (app.role != Role::Source, app.role == Role::Sink));
    Catalog { apps: apps.leak(), steps: &leat_steps::ALL, translate: leat_runtime::options::translate }
});
