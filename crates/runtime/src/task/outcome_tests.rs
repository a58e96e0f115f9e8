//! A record that is rejected, retried or panics must leave nothing behind, wherever on its path that happens.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use leat_core::Record;
use leat_core::app::{App, AppSpec, Role};

use super::*;
use crate::Outgoing;
use crate::codec::Format;
use crate::instance::tests::instance;

/// Emits each comma-separated word with a count of the words that it has seen, or does what the word says.
#[derive(Clone, Default)]
struct Words(usize);

impl Processor for Words {
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        for word in str::from_utf8(&message.record.value.unwrap()).unwrap().split(',') {
            self.0 += 1;
            match word {
                "panic" => panic!("a \"private\" word"),
                "retry" => return Err(RecordError::Retry("not now".into())),
                _ => context.emit(Record::of(format!("{word}{}", self.0)).into()),
            }
        }
        Ok(())
    }
}

static WORDS: AppSpec = AppSpec::new("words", Role::Processor, "", |_| Ok(App::processor(Words::default())));

/// Stands for a format whose schema registry can be down.
struct Registered(Arc<AtomicBool>);

impl Format for Registered {
    fn decode(&self, _: &mut Message) -> Result<(), RecordError> {
        self.encode(b"").map(drop)
    }

    fn encode(&self, value: &[u8]) -> Result<Bytes, RecordError> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(RecordError::Retry("the registry is down".into())),
            false => Ok(Bytes::copy_from_slice(value)),
        }
    }
}

/// A topic that takes values of up to four bytes.
#[derive(Default)]
struct SmallTopic(Vec<Outgoing>);

impl RecordCollector for SmallTopic {
    fn add(&mut self, output: Outgoing) -> Result<(), RecordError> {
        if output.record.value.as_ref().unwrap().len() > 4 {
            return Err(Rejection::new("too large").into());
        }
        self.0.add(output)
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn discard_from(&mut self, count: usize) {
        self.0.truncate(count);
    }
}

impl SmallTopic {
    fn values(&self) -> Vec<Bytes> {
        self.0.iter().filter_map(|output| output.record.value.clone()).collect()
    }
}

#[test]
fn a_panic_rejects_its_record_and_the_next_gets_a_new_processor() {
    let (mut task, mut topic) = (instance(&WORDS, &[]).unwrap().stage.task(), SmallTopic::default());
    let outcomes = ["a", "b,panic", "c"].map(|words| task.process(Record::of(words).into(), 0, &mut topic));
    let [Ok(()), Err(RecordError::Rejected(Rejection { reason, .. })), Ok(())] = outcomes else {
        panic!("{outcomes:?}")
    };
    assert!(reason.starts_with(concat!("the app panicked at ", file!(), ":")), "{reason}");
    assert!(reason.ends_with(r#": "a \"private\" word""#), "{reason}");
    assert_eq!(topic.values(), ["a1", "c1"]);
}

#[test]
fn a_record_is_collected_whole_or_not_at_all() {
    let (mut task, mut topic) = (instance(&WORDS, &[]).unwrap().stage.task(), SmallTopic::default());
    let outcomes = ["a", "b,large", "c,retry"].map(|words| task.process(Record::of(words).into(), 0, &mut topic));
    assert_eq!(outcomes, [Ok(()), Err(Rejection::new("too large").into()), Err(RecordError::Retry("not now".into()))]);
    assert_eq!(topic.values(), ["a1"]);
}

#[test]
fn an_outage_of_a_format_is_a_retry_and_not_a_rejection() {
    for is_input in [true, false] {
        let (mut stage, is_down) = (instance(&WORDS, &[]).unwrap().stage, Arc::new(AtomicBool::new(true)));
        let codec = &mut Arc::get_mut(&mut stage).unwrap().codec;
        let format = if is_input { &mut codec.input_format } else { &mut codec.output_format };
        *format = Some(Box::new(Registered(is_down.clone())));
        let (mut task, mut topic) = (stage.task(), SmallTopic::default());
        let mut process = || task.process(Record::of("a").into(), 0, &mut topic);
        assert_eq!(process(), Err(RecordError::Retry("the registry is down".into())));
        is_down.store(false, Ordering::Relaxed);
        assert_eq!((process(), topic.count()), (Ok(()), 1));
    }
}
