use std::time::Duration;

use jiff::civil::DateTime;
use jiff::{Timestamp, Zoned};
use leat_sdk::{Rejection, Submission};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::*;
use crate::schedule::Calendar;

type Pairs<'a> = &'a [(&'a str, &'a str)];

struct Running {
    submissions: Receiver<Submission>,
    stop: CancellationToken,
    task: JoinHandle<Result<(), String>>,
}

fn start(options: Pairs<'_>) -> Running {
    let Ok(App::Source(source)) = build(&options.iter().copied().collect()) else { panic!("{options:?} is refused") };
    let ((outlet, submissions), stop) = (Outlet::channel(), CancellationToken::new());
    Running { task: tokio::spawn(source.run(outlet, stop.clone())), submissions, stop }
}

impl Running {
    async fn poll(&mut self, outcome: DeliveryOutcome) -> Vec<String> {
        let Submission { records, reply } = self.submissions.recv().await.unwrap();
        reply.send(outcome).unwrap();
        records.into_iter().map(|record| String::from_utf8(record.value.unwrap().to_vec()).unwrap()).collect()
    }
}

/// The milliseconds at which polls come, if the runner takes this long over each.
async fn poll_times<const N: usize>(options: Pairs<'_>, work_ms: [u64; N]) -> [u128; N] {
    let (mut app, started, mut times) = (start(options), Instant::now(), [0; N]);
    for (time, work_ms) in times.iter_mut().zip(work_ms) {
        let submission = app.submissions.recv().await.unwrap();
        *time = started.elapsed().as_millis();
        sleep(Duration::from_millis(work_ms)).await;
        submission.reply.send(DeliveryOutcome::Accepted).unwrap();
    }
    app.stop.cancel();
    times
}

#[tokio::test]
async fn by_default_a_poll_is_one_record_of_the_local_time() {
    let before = Zoned::now().datetime().with().subsec_nanosecond(0).build().unwrap();
    let [text] = start(&[]).poll(DeliveryOutcome::Accepted).await.try_into().unwrap();
    let time = DateTime::strptime("%m/%d/%y %H:%M:%S", &text).unwrap();
    assert!((before..=Zoned::now().datetime()).contains(&time), "{text}");
}

#[tokio::test]
async fn a_pattern_may_hold_quotes_and_a_poll_several_records() {
    let options = [("date-format", "'o''clock' yyyy-MM-dd'T'HH:mm:ss.SSSXXX"), ("max-messages-per-poll", "3")];
    let texts = start(&options).poll(DeliveryOutcome::Accepted).await;
    assert_eq!(texts.len(), 3);
    let time: Timestamp = texts[2].strip_prefix("o'clock ").unwrap().parse().unwrap();
    assert!((0..60).contains(&Timestamp::now().duration_since(time).as_secs()), "{time}");
}

#[tokio::test(start_paused = true)]
async fn each_generations_numbers_keep_their_unit() {
    let cases: [(Pairs<'_>, [u128; 2]); 11] = [
        (&[], [0, 1000]),
        (&[("fixed-delay", "5"), ("initial-delay", "2")], [2000, 7000]),
        (&[("fixed-delay", "995"), ("time-unit", "MILLISECONDS")], [0, 995]),
        (&[("fixed-delay", "2000"), ("time-unit", "microseconds")], [0, 2]),
        (&[("fixed-delay", "2"), ("initial-delay", "1"), ("time-unit", "Minutes")], [60_000, 180_000]),
        (&[("fixed-delay", "250ms"), ("time-unit", "days")], [0, 250]),
        (&[("fixed-delay", "PT1.5S")], [0, 1500]),
        (&[("fixed-delay", "1d")], [0, 86_400_000]),
        (&[("poller.fixed-delay", "5"), ("poller.initial-delay", "2")], [2, 7]),
        (&[("poller.fixed-delay", "5"), ("time-unit", "seconds")], [0, 5000]),
        (&[("fixed-rate", "500"), ("initial-delay", "100")], [100, 600]),
    ];
    for (options, expected) in cases {
        assert_eq!(poll_times(options, [0, 0]).await, expected, "{options:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delay_counts_from_the_end_of_a_poll_and_a_rate_from_its_start_with_no_burst_after_a_stall() {
    let work_ms = [30, 1000, 30, 30];
    assert_eq!(poll_times(&[("fixed-delay", "100ms")], work_ms).await, [0, 130, 1230, 1360]);
    assert_eq!(poll_times(&[("fixed-rate", "100ms")], work_ms).await, [0, 100, 1100, 1200]);
}

#[test]
fn cron_is_read_as_in_spring() {
    let friday: Zoned = "2026-03-06T10:07:30.5[UTC]".parse().unwrap();
    for (cron, expected) in [
        ("* * * * * *", "2026-03-06T10:07:31"),
        ("0 0/15 * * * ?", "2026-03-06T10:15:00"),
        ("*/5 * * * *", "2026-03-06T10:10:00"),
        ("0 0 9 * * mon-fri", "2026-03-09T09:00:00"),
        ("0 0 0 * * 1", "2026-03-09T00:00:00"),
        ("0 0 0 * * 7", "2026-03-08T00:00:00"),
        // Both days have to match, where Unix takes either.
        ("0 0 0 1 * FRI", "2026-05-01T00:00:00"),
        ("0 0 0 L * *", "2026-03-31T00:00:00"),
        ("0 0 0 ? * 5#2", "2026-03-13T00:00:00"),
        ("@hourly", "2026-03-06T11:00:00"),
    ] {
        let next = Calendar::from_option(cron).unwrap().next_after(&friday).unwrap();
        assert_eq!(next.datetime().to_string(), expected, "{cron}");
    }
}

#[tokio::test]
async fn cron_polls_once_in_each_second_that_matches() {
    let mut app = start(&[("cron", "* * * * * *")]);
    assert_ne!(app.poll(DeliveryOutcome::Accepted).await, app.poll(DeliveryOutcome::Accepted).await);
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_after_a_failure_and_stops_once_the_last_fate_is_known() {
    let mut app = start(&[]);
    app.poll(DeliveryOutcome::Unknown("no broker".to_owned())).await;
    app.poll(DeliveryOutcome::Rejected { index: 0, rejection: Rejection::new("no") }).await;
    let last = app.submissions.recv().await.unwrap();
    app.stop.cancel();
    sleep(Duration::from_secs(5)).await;
    assert!(!app.task.is_finished());
    last.reply.send(DeliveryOutcome::Accepted).unwrap();
    assert_eq!(app.task.await.unwrap(), Ok(()));
    assert!(app.submissions.recv().await.is_none());
}

#[test]
fn wrong_options_are_refused_by_name() {
    let cases: [(Pairs<'_>, &str); 10] = [
        (&[("date-format", "yyyy at HH")], "--date-format: t is not supported"),
        (&[("date-format", "HH'")], "--date-format: the date pattern leaves a quote"),
        (&[("fixed-delay", "0")], "--fixed-delay: must be at least 1ms"),
        (&[("fixed-delay", "-1")], "--fixed-delay: \"-1\" is not a duration"),
        (&[("initial-delay", "PT9999999999H")], "--initial-delay: "),
        (&[("fixed-rate", "1s"), ("cron", "@daily")], "--cron: cannot stand beside --fixed-rate"),
        (&[("cron", "*/5")], "--cron: \"*/5\" is not a cron expression"),
        (&[("cron", "0 0 0 30 2 *")], "--cron: \"0 0 0 30 2 *\" matches no future time"),
        (&[("time-unit", "weeks")], "--time-unit: \"weeks\" is not one of"),
        (&[("max-messages-per-poll", "-1")], "--max-messages-per-poll: must be from 1 to 10000"),
    ];
    for (options, expected) in cases {
        let error = build(&options.iter().copied().collect()).err().unwrap().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
