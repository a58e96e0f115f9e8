//! An output topic.

use std::ops::Range;

use rdkafka::Message;
use serde_json::Value;

use super::{Output, Roll};
use crate::programs::{Job, Stack};
use crate::purchases::{Purchases, id_in, passes_filter};
use crate::topic::Topic;

pub struct Records<'a> {
    pub topic: Topic<'a>,
    pub stack: Stack,
    pub job: Job,
}

impl Output for Records<'_> {
    fn name(&self) -> &str {
        &self.topic.name
    }

    fn check(&mut self, purchases: &Purchases, ids: Range<usize>) {
        let (stack, job, mut roll) = (self.stack, self.job, Roll::new(ids.clone()));
        let filters = job == Job::Filter && stack != Stack::Floor;
        self.topic.read_round(|record| {
            let [key, value] = [record.key(), record.payload()].map(|bytes| str::from_utf8(bytes.unwrap()).unwrap());
            if matches!(job, Job::Sum | Job::SumByMinute) {
                let id = purchases.id_at(key, record.timestamp().to_millis().unwrap()).expect("a record's time");
                assert_eq!(value.parse(), Ok(purchases.sum(id, job == Job::SumByMinute)), "the sum at record {id}");
                return roll.mark(id);
            }
            // Bento writes the fields of an object in the order of their names.
            let in_order = (stack == Stack::Bento && job == Job::Transform).then(|| {
                let fields: Value = serde_json::from_str(value).unwrap();
                format!(r#"{{"id":{},"buyer":{},"amount":{}}}"#, fields["id"], fields["buyer"], fields["amount"])
            });
            let value = in_order.as_deref().unwrap_or(value);
            let id = id_in(value).unwrap_or_else(|| panic!("{value} is no purchase"));
            let expected = match job {
                Job::Transform | Job::SetAndRemove | Job::Script if stack != Stack::Floor => purchases.transformed(id),
                Job::Set => purchases.with_set_buyer(id),
                _ => purchases.json(id),
            };
            assert_eq!(value, expected);
            assert_eq!(key, purchases.buyer(id));
            assert!(!filters || passes_filter(id), "record {id} should have been dropped");
            roll.mark(id);
        });
        roll.expect(|id| match (stack, job) {
            // Its cache merges the updates of a window, so only the last is sure to be written.
            (Stack::Streams, Job::SumByMinute) => id + purchases.keys >= ids.end || purchases.ends_its_minute(id),
            _ => !filters || passes_filter(id),
        });
    }
}
