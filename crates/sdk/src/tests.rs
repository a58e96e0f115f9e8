use std::time::Duration;

use super::*;

const SUMS: KeyValueStore<f64> = KeyValueStore::new("sums");
const LOOKALIKE: KeyValueStore<String> = KeyValueStore::new("sums2");

/// Adds up the numbers of each key, and gives them up at a tick.
#[derive(Clone)]
struct Sum;

impl Processor for Sum {
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let (key, number) = (message.key()?, message.text()?.parse::<f64>().unwrap());
        LOOKALIKE.put(context, &key, &"other".to_owned())?;
        let sum = SUMS.get(context, &key).unwrap_or(0.0) + number;
        Ok(SUMS.put(context, &key, &sum)?)
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        for (key, sum) in SUMS.range(context, b"", 10) {
            SUMS.delete(context, &key);
            context.emit(Record { key: Some(key), ..Record::of(sum.to_string()) }.into());
        }
    }
}

static SUM: AppSpec = AppSpec {
    options: &[BY, STATE_DIR],
    is_stateful: true,
    ..AppSpec::new("sum", Role::Processor, "", |options| stateful(options, Sum))
};

fn keyed(key: &str, value: &str) -> Record {
    Record { key: Some(key.to_owned().into()), ..Record::of(value.to_owned()) }
}

fn pairs(records: Vec<Record>) -> Vec<(Bytes, Bytes)> {
    records.into_iter().filter_map(|record| record.key.zip(record.value)).collect()
}

#[test]
fn state_lasts_through_a_restart_and_a_rejected_record_leaves_none() {
    let mut driver = TestDriver::new(&SUM, &[]).unwrap();
    assert_eq!(driver.pipe(keyed("b", "1")).and(driver.pipe(keyed("a", "2"))), Ok(Vec::new()));
    driver.restart().unwrap();
    driver.pipe(keyed("b", "0.5")).unwrap();
    for (record, expected) in [
        (keyed("b", "NaN"), "the value cannot be stored"),
        (keyed("b", "one"), "the app panicked"),
        (keyed(&"k".repeat(100_000), "1"), "the key has 100000 bytes"),
        (Record::of("1"), "the record has no key"),
    ] {
        let Err(RecordError::Rejected(rejection)) = driver.pipe(record) else { panic!("{expected}") };
        assert!(rejection.reason.starts_with(expected), "{rejection}");
    }
    assert_eq!(pairs(driver.advance(Duration::ZERO).unwrap()), pairs(vec![keyed("a", "2"), keyed("b", "1.5")]));
    assert_eq!(driver.advance(Duration::ZERO), Ok(Vec::new()));
}

#[test]
fn by_gives_the_key() {
    let mut driver = TestDriver::new(&SUM, &["--by=payload.length()"]).unwrap();
    ["10", "5", "20"].into_iter().for_each(|number| drop(driver.pipe(Record::of(number)).unwrap()));
    assert_eq!(pairs(driver.advance(Duration::ZERO).unwrap()), pairs(vec![keyed("1", "5"), keyed("2", "30")]));
}

#[test]
fn slips_in_options_and_in_a_declaration_are_named() {
    assert!(TestDriver::new(&SUM, &["--bye=1"]).err().unwrap().contains("did you mean --by"));
    let error = TestDriver::new(&AppSpec { options: &[], ..SUM }, &[]).err().unwrap();
    assert!(error.contains("--state-dir: an app with state must have it"), "{error}");
}

#[test]
fn json_is_read_past_a_bom_and_written_with_its_content_type() {
    let mut message = Message::from(Record::of("\u{feff}[1]"));
    message.set_header("contentType", "text/plain");
    assert_eq!(message.json(), Ok([1]));
    assert!(message.json::<String>().unwrap_err().reason.contains("expected a string"));
    message.set_json(&["a"]).unwrap();
    assert_eq!((message.text(), message.header("contentType").as_deref()), (Ok(r#"["a"]"#), Some("application/json")));
}

#[test]
fn a_source_is_polled_and_a_sink_is_written_to() {
    struct Both;

    #[async_trait]
    impl Source for Both {
        async fn run(self: Box<Self>, outlet: Outlet, _: CancellationToken) -> Result<(), String> {
            let outcome = outlet.submit(vec![Record::of("first")]).await;
            outlet.submit(vec![Record::of(format!("{outcome:?}"))]).await;
            Ok(())
        }
    }

    #[async_trait]
    impl Sink for Both {
        async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
            match batch.entries[0].to_write()[0].text() {
                Ok("down") => Err(SinkError::Retry("it is down".to_owned())),
                text => {
                    Ok(Written { rejected: text.err().map(|it| (0, it)).into_iter().collect(), ..Written::default() })
                }
            }
        }
    }

    let mut source = TestDriver::new(&AppSpec::new("in", Role::Source, "", |_| Ok(App::source(Both))), &[]).unwrap();
    let values = [(); 2].map(|()| source.poll().unwrap().remove(0).value.unwrap());
    assert_eq!(values, ["first", "Accepted"]);
    assert_eq!(source.poll(), Err(RecordError::Retry("the source has ended".to_owned())));

    let mut sink = TestDriver::new(&AppSpec::new("out", Role::Sink, "", |_| Ok(App::sink(Both))), &[]).unwrap();
    assert_eq!(sink.pipe(Record::of("fine")), Ok(Vec::new()));
    assert_eq!(sink.pipe(Record::of("down")), Err(RecordError::Retry("it is down".to_owned())));
    assert!(matches!(sink.pipe(Record::default()), Err(RecordError::Rejected(_))));
}
