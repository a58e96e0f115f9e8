//! Runs a sink. While it writes one batch on tokio, this thread gathers the next.
//!
//! A database and Kafka cannot commit together. So a sink that stores offsets commits rows, rejected records and offsets
//! in one database transaction, and is the authority on where it stands. The group's offset follows, in one Kafka
//! transaction with the dead letters. After a crash between the two, the next owner makes up for the second in its
//! [claim].

mod batches;
mod buffered;
mod claim;
mod handle;
mod offset_choice;
mod open_entries;
mod start;
mod stored_letters;

use leat_core::app::Sink;
use leat_runtime::Guarantee;

use self::batches::BatchLoop;
use self::claim::{UnknownOwners, claim};
use self::handle::SinkHandle;
use super::{Worker, reader};
use crate::failure::Failure;

pub fn run(worker: &Worker, sink: Box<dyn Sink>) -> Result<(), Failure> {
    let batch_limit = sink.batch_limit().max(1);
    let mut sink = SinkHandle::new(sink, worker.binding.guarantee == Guarantee::ExactlyOnce);
    if worker.retry_at_start(|| sink.open(worker))?.is_none() {
        return Ok(());
    }
    reader::run(worker, Some(&sink), |tenure| {
        batches::note_overwrites(tenure, &sink)?;
        let stores_offsets = sink.may_store && claim(tenure, &sink, UnknownOwners::Trust)?;
        tenure.open(sink.destination.as_ref().filter(|_| stores_offsets))?;
        let mut batches = BatchLoop::new(tenure, &sink, stores_offsets, batch_limit);
        let outcome = batches.run();
        let may_go_on = !matches!(outcome, Ok(()) | Err(Failure::Stop(_)));
        if may_go_on && batches.is_batch_in_doubt && stores_offsets && tenure.is_interrupted() {
            // If the database can say what became of the batch, this is a clean stop after all, and the sink can be
            // moved or taken out of the stream without an operator.
            tenure.commit()?;
            return claim(tenure, &sink, UnknownOwners::Trust).map(drop);
        }
        outcome
    })
}
