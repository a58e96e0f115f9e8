//! Write a source, processor or sink for Leat. The app holds only its own logic, and gets options, transactions, dead
//! letters, health and metrics from here. `docs/writing-apps.md` is the guide.
//!
//! ```no_run
//! use leat_sdk::{App, AppSpec, Context, Message, MessageExt, Processor, RecordError, Role};
//!
//! static SHOUT: AppSpec =
//!     AppSpec::new("shout", Role::Processor, "Writes text in capitals.", |_| Ok(App::processor(Shout)));
//!
//! #[derive(Clone)]
//! struct Shout;
//!
//! impl Processor for Shout {
//!     fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
//!         message.set_text(message.text()?.to_uppercase());
//!         context.emit(message);
//!         Ok(())
//!     }
//! }
//!
//! leat_sdk::main!(SHOUT);
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Declare an app and its options | [`AppSpec`], [`OptionSpec`], [`Options`] |
//! | Turn a record into others | [`Processor`], [`MessageExt`] |
//! | Remember something for each key | [`stateful`], [`KeyValueStore`] |
//! | Bring records in | [`PositionedSource`] if its origin can be read again from a position, or else [`Source`] |
//! | Take them out | [`Sink`] |
//! | Test any of them without Kafka | [`TestDriver`] |

#![warn(missing_docs)]

mod message;
mod state;
mod test_driver;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use leat_core::app::{
    App, AppSpec, Batch, Claim, Context, DeliveryOutcome, Destination, Entry, Image, Listener, OffsetOverwrite,
    OpenContext, Outlet, Overwrites, Partition, PositionedSource, Processor, Role, Sink, SinkError, Source,
    SourceBatch, SourceError, SourceReader, Span, Start, StoredLetter, StoredOffset, Submission, Unchanged, Unfinished,
    Written,
};
pub use leat_core::options::{FromOption, Kind, OptionError, OptionSpec, Options, Size};
pub use leat_core::secret::Secret;
pub use leat_core::{DeadLetter, Headers, Message, Position, Record, RecordError, Rejection, id};
pub use leat_expr::{Expression, Value};
pub use leat_state::{STATE_DIR, STATE_MEMORY};
pub use message::MessageExt;
/// Whatever is in its default registry is served at `/metrics`, beside the metrics of every app.
pub use prometheus;
pub use state::{BY, KeyValueStore, stateful};
pub use test_driver::TestDriver;
#[doc(hidden)]
pub use tikv_jemallocator::Jemalloc;
/// Sources and sinks run on it.
pub use tokio;
pub use tokio_util::sync::CancellationToken;
/// Its events go to the app's log.
pub use tracing;

/// Makes a program of one or more [`AppSpec`]s: its `main`, and the allocator with which Leat is fastest.
#[macro_export]
macro_rules! main {
    ($($spec:path),+ $(,)?) => {
        #[global_allocator]
        static ALLOCATOR: $crate::Jemalloc = $crate::Jemalloc;

        fn main() -> ::std::process::ExitCode {
            $crate::run(&[$(&$spec),+])
        }
    };
}

/// What [`main!`] calls. The first argument names the app to run on Kafka, and a program with one app does without it.
pub fn run(specs: &[&AppSpec]) -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    match specs {
        _ if first == leat_program::DESCRIBE => leat_runtime::lifecycle::print(&leat_program::describe(specs)),
        _ if first == leat_program::ATTACH => leat_program::attach(specs),
        [only] if first != only.name => leat_kafka::main(only),
        _ => leat_kafka::main_of_several(specs),
    }
}
