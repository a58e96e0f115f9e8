use async_trait::async_trait;
use leat_core::app::{Batch, Claim, Partition, Sink, SinkError, Span, StoredOffset, Written};

/// Has a sink that buffers take the suite: it flushes after each batch, and after an outage only flushes again, as the
/// runner does.
pub struct Flushing {
    sink: Box<dyn Sink>,
    unflushed: Option<Written>,
}

impl Flushing {
    pub fn around(sink: Box<dyn Sink>) -> Box<dyn Sink> {
        Box::new(Self { sink, unflushed: None })
    }
}

#[async_trait]
impl Sink for Flushing {
    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, SinkError> {
        self.sink.stored(partitions).await
    }

    async fn claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, SinkError> {
        self.sink.claim(claims).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let written = match self.unflushed.take() {
            Some(written) => written,
            None => self.sink.write(batch).await?,
        };
        match self.sink.flush().await {
            Err(outage @ SinkError::Retry(_)) => {
                self.unflushed = Some(written);
                Err(outage)
            }
            outcome => outcome.map(|()| written),
        }
    }

    async fn forget_dead_letters(&mut self, published: &[Span]) -> Result<(), SinkError> {
        self.sink.forget_dead_letters(published).await
    }
}
