//! A source with a position, which shows when it is acknowledged.

use leat_sdk::{
    App, AppSpec, OpenContext, PositionedSource, Record, Role, SourceBatch, SourceError, SourceReader, Start,
    async_trait,
};

pub static SPEC: AppSpec = AppSpec {
    has_position: true,
    ..AppSpec::new("counter", Role::Source, "Counts to four.", |_| Ok(App::positioned(Counter(0))))
};

struct Counter(u32);

#[async_trait]
impl PositionedSource for Counter {
    async fn read_from(&self, start: Start, _: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError> {
        Ok(Box::new(Self(start.position("last")?.unwrap_or(0))))
    }
}

#[async_trait]
impl SourceReader for Counter {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        if self.0 < 4 {
            self.0 += 1;
            batch.push(Record::of(self.0.to_string()));
            batch.set_position("last", &self.0);
        }
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        println!("acknowledged {}", self.0);
        Ok(())
    }
}
