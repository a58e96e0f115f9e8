//! The tests that every sink with stored offsets must pass, on each server that it supports.
//!
//! A sink's own tests implement [`Store`], and name each server once:
//!
//! ```text
//! leat_conformance::suite!(postgres, Table::new(Postgres).await);
//! ```
//!
//! Anything unexpected is a panic.

mod batches;
pub mod blame;
mod flushing;
pub mod keys;
pub mod offsets;

use std::net::Ipv4Addr;

pub use async_trait::async_trait;
pub use batches::*;
pub use flushing::Flushing;
use leat_core::app::{App, AppSpec, OpenContext, Sink, SinkError};
use leat_core::options::Options;

/// A new, empty table or collection for payloads such as `{"k":"a","n":1}`.
///
/// `k` is unique, under a collation that ignores letter case. A constraint refuses an `n` below 0.
#[async_trait(?Send)]
pub trait Store {
    /// A sink that stores offsets, with `mode` and any further options as `name=value`. It upserts by `k`.
    async fn open(&self, options: &str) -> Box<dyn Sink>;

    async fn rows(&mut self) -> Vec<(String, i64)>;

    /// Has the server refuse some records with errors that do not say that the record is at fault. Returns their
    /// payloads, each with a `k` of its own.
    async fn refuse_oddly(&mut self) -> Vec<&'static str>;

    /// The ways in which this server can refuse every row, such as a missing right.
    fn outages(&self) -> Vec<&'static str>;

    async fn set_outage(&mut self, outage: &str, is_on: bool);
}

/// Makes a module with a test for each case. `$store` makes a new [`Store`]. With `append_only` it leaves out the cases of
/// keys and constraints, which files do not have.
#[macro_export]
macro_rules! suite {
    ($name:ident, $store:expr) => {
        $crate::suite!(append_only $name, $store,
            blame::the_log_is_told_the_constraint_and_not_the_row,
            keys::upserts_and_deletes_take_effect_in_record_order,
            keys::keys_that_differ_never_share_a_row_unless_that_is_asked_for,
            keys::a_key_that_is_a_json_string_finds_its_row,
            keys::a_key_that_could_never_delete_its_row_is_reported
        );
    };
    (append_only $name:ident, $store:expr $(, $module:ident::$case:ident)*) => {
        mod $name {
            use super::*;

            $crate::suite!(@tests $store,
                offsets::a_batch_that_was_committed_is_fenced_when_it_comes_again,
                offsets::a_fenced_batch_leaves_no_dead_letter_and_moves_no_other_partition,
                offsets::the_stored_offset_rules_until_it_is_reset,
                offsets::an_overwrite_applies_once_and_shuts_out_former_owners,
                offsets::dead_letters_are_stored_until_they_are_forgotten,
                offsets::after_steps_a_stored_letter_has_nothing_that_they_may_have_removed,
                blame::whichever_entries_are_bad_the_others_land_whole,
                blame::a_record_that_fails_alone_is_one_dead_letter_whatever_the_error,
                blame::what_refuses_every_row_makes_no_dead_letter
                $(, $module::$case)*
            );
        }
    };
    (@tests $store:expr, $($module:ident::$case:ident),*) => {$(
        #[tokio::test]
        async fn $case() {
            $crate::$module::$case(&mut $store).await;
        }
    )*};
}

/// `options` are `name=value`, with spaces between. Of two with one name, the later counts.
pub fn build(spec: &AppSpec, options: &str) -> Result<Box<dyn Sink>, String> {
    let options: Options = options.split_whitespace().map(|option| option.split_once('=').unwrap()).collect();
    let App::Sink(sink) = (spec.build)(&options).map_err(|error| error.to_string())? else { panic!("not a sink") };
    Ok(sink)
}

pub async fn open(spec: &AppSpec, options: &str, stores_offsets: bool) -> Result<Box<dyn Sink>, SinkError> {
    let mut sink = build(spec, options).unwrap();
    sink.open(&OpenContext { label: spec.name.into(), host: Ipv4Addr::LOCALHOST.into(), stores_offsets }).await?;
    Ok(sink)
}

/// The address of one of the shared servers.
pub fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see tests/rig"))
}

async fn owner(store: &impl Store, options: &str) -> Feeder {
    Feeder::claiming(store.open(options).await).await
}

fn row(key: impl ToString, number: i64) -> leat_core::Record {
    leat_core::Record::of(format!(r#"{{"k":"{}","n":{number}}}"#, key.to_string()))
}

/// In the order of their keys' bytes.
async fn rows(store: &mut impl Store) -> Vec<(String, i64)> {
    let mut rows = store.rows().await;
    rows.sort();
    rows
}
