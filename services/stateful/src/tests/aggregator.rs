use leat_core::app::{CaughtUp, InputKind};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Record, id};

use super::rig::{Rig, instance, record};
use crate::AGGREGATOR;

const DAY: i64 = 24 * 3600 * 1000;

/// What `splitter` makes of a record with this id.
fn parts(id: &str, line: &str) -> Vec<Record> {
    let (mut whole, mut parts) = (record(line), Vec::new());
    id::set_chosen(&mut whole, id.as_bytes());
    wire::set(&mut whole.headers, &[("shop", HeaderValue::text("north"))]);
    instance(&leat_steps::SPLITTER, "").unwrap().stage.task().process(whole.into(), 0, &mut parts).unwrap();
    parts.into_iter().map(|part| part.record).collect()
}

fn feed(rig: &mut Rig, records: impl IntoIterator<Item = Record>) -> String {
    rig.output_of(|rig| records.into_iter().for_each(|record| rig.feed(InputKind::Main, record)))
}

#[test]
fn it_undoes_the_splitter_whatever_the_order_of_the_parts_and_across_restarts() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let wholes: Vec<_> = (0..5)
            .map(|number| {
                let lines: Vec<_> = (0..random.usize(1..6)).map(|line| format!(r#"{{"n":{line}.50}}"#)).collect();
                format!("k{number} [{}] {}", lines.join(","), 10 + number)
            })
            .collect();
        let mut all: Vec<_> = wholes.iter().flat_map(|whole| parts(&whole[..2], whole)).collect();
        random.shuffle(&mut all);
        let (mut rig, mut results) = (Rig::new(&AGGREGATOR, ""), Vec::new());
        for part in all {
            results.extend(Some(feed(&mut rig, [part])).filter(|result| !result.is_empty()));
            if random.bool() {
                rig.restart();
            }
        }
        results.sort();
        assert_eq!(results, wholes, "seed {seed}");
        assert_eq!((rig.wait(DAY), rig.entries(), rig.dead.len()), (String::new(), 2, 0), "seed {seed}");
    }
}

#[test]
fn a_result_has_the_headers_on_which_its_records_agree() {
    let (mut rig, mut parts) = (Rig::new(&AGGREGATOR, ""), parts("a", r#"k ["x","y"] 1"#));
    wire::set(&mut parts[0].headers, &[("only-first", HeaderValue::text("1"))]);
    assert_eq!(feed(&mut rig, parts), r#"k ["x","y"] 1"#);
    let result = &rig.written[0].record;
    let names: Vec<_> = wire::all(&result.headers).into_keys().filter(|name| name != "contentType").collect();
    assert_eq!(names, ["shop", "correlationId", id::HEADER]);
    assert_eq!(id::of(result), Some("a#1"));
}

#[test]
fn the_parts_of_a_request_that_was_sent_twice_do_not_mix() {
    let (mut rig, parts) = (Rig::new(&AGGREGATOR, ""), parts("a", "k [1,2] 1"));
    assert_eq!(feed(&mut rig, [0, 0, 1, 1].map(|index| parts[index].clone())), "k [1,2] 1; k [1,2] 1");
    assert_eq!(id::of(&rig.written[0].record), id::of(&rig.written[1].record));
}

#[test]
fn a_group_that_lacks_a_part_becomes_dead_letters_which_a_replay_completes() {
    let (mut rig, mut parts) = (Rig::new(&AGGREGATOR, ""), parts("a", "k [1,2,3] 1"));
    let missing = parts.remove(1);
    assert_eq!(feed(&mut rig, parts) + &rig.wait(DAY - 1), "");
    assert!(rig.dead.is_empty());
    assert_eq!((rig.wait(1), rig.dead_lines()), (String::new(), vec!["k 1 1".to_owned(), "k 3 1".to_owned()]));
    assert!(rig.dead[0].1.starts_with("only 2 of the 3 parts"), "{}", rig.dead[0].1);
    let dead: Vec<_> = rig.dead.drain(..).map(|(record, _)| record).collect();
    assert_eq!(feed(&mut rig, dead.into_iter().chain([missing])), "k [1,2,3] 1");
}

#[test]
fn data_flows_expressions_release_and_aggregate() {
    for (options, expected) in [
        ("--release=size()==2", r#"a ["x","stop"] 3; b ["y","z"] 4"#),
        ("--release=messages.size() == 3", r#"a ["x","stop","w"] 5"#),
        (
            "--release=!messages.?[payload == 'stop'].empty --aggregation=#this.?[payload != 'stop'].![payload]",
            r#"a ["x"] 3"#,
        ),
        (
            "--release=size()==3 --aggregation={id: groupId, first: one.payload, n: size()}",
            r#"a {"id":"a","first":"x","n":3} 5"#,
        ),
    ] {
        let mut rig = Rig::new(&AGGREGATOR, &format!("--correlation=#key {options}"));
        assert_eq!(rig.main("a x 1; b y 2; a stop 3; b z 4; a w 5"), expected, "{options}");
        assert_eq!((rig.wait(100 * DAY), rig.dead.len()), (String::new(), 0));
    }
}

#[test]
fn an_object_stays_an_object_in_an_expressions_result() {
    let mut rig = Rig::new(&AGGREGATOR, "--correlation=#key --release=size()==2 --aggregation={all: #this.![payload]}");
    assert_eq!(rig.main(r#"k {"a":1.50} 1; k [2] 2"#), r#"k {"all":[{"a":1.50},[2]]} 2"#);
}

#[test]
fn json_is_gathered_as_json_under_any_content_type_but_plain_text_has_no_numbers() {
    for (content_type, number) in [("application/x-www-form-urlencoded", "7"), ("text/plain", r#""7""#)] {
        let (mut rig, mut parts) = (Rig::new(&AGGREGATOR, ""), parts("a", r#"k [{"a":1},7] 1"#));
        let header = [(wire::CONTENT_TYPE, HeaderValue::text(content_type))];
        parts.iter_mut().for_each(|part| wire::set(&mut part.headers, &header));
        assert_eq!(feed(&mut rig, parts), format!(r#"k [{{"a":1}},{number}] 1"#));
    }
}

#[test]
fn a_string_that_reads_as_json_stays_a_string_until_a_step_makes_another_payload() {
    let whole = r#"k ["12345",12345,"true","null","{\"a\":1}","\"q\""] 1"#;
    assert_eq!(feed(&mut Rig::new(&AGGREGATOR, ""), parts("a", whole)), whole);
    let changed = Record { value: Some("[7]".into()), ..parts("a", r#"k ["7"] 1"#).remove(0) };
    assert_eq!(feed(&mut Rig::new(&AGGREGATOR, ""), [changed]), "k [[7]] 1");
}

#[test]
fn a_timeout_counts_from_the_last_record_and_a_backlog_gives_the_same_groups() {
    let (records, expected) = (["a 1 0", "a 2 4000", "a 3 8000", "a 4 20000"], "a [1,2,3] 8000; a [4] 20000");
    let mut live = Rig::new(&AGGREGATOR, "--correlation=#key --group-timeout=5s");
    let output = records.iter().zip([4000, 4000, 12000, 5000]).map(|(line, pause)| live.main(line) + &live.wait(pause));
    assert_eq!(output.filter(|output| !output.is_empty()).collect::<Vec<_>>().join("; "), expected);

    let mut late = Rig::new(&AGGREGATOR, "--correlation=#key --group-timeout=5000");
    late.task.set_caught_up(CaughtUp::default());
    let first = late.main(&records.join("; ")) + &late.wait(DAY);
    late.task.set_caught_up(CaughtUp::ALL);
    assert_eq!(format!("{first}; {}", late.wait(0)), expected);
}

#[test]
fn a_negative_timeout_is_none() {
    let mut rig = Rig::new(&AGGREGATOR, "--correlation=#key --release=false --group-timeout=size() ge 2 ? 100 : -1");
    assert_eq!(rig.main("a 1 0; b 2 0; b 3 0") + &rig.wait(DAY), "b [2,3] 0");
}

#[test]
fn if_a_group_gives_no_result_each_of_its_records_is_a_dead_letter() {
    let mut rig = Rig::new(&AGGREGATOR, "--correlation=#key --release=size()==2 --aggregation=#this.![payload.a.b]");
    assert_eq!(rig.main("k 1 1; k 2 2"), "");
    assert_eq!(rig.dead_lines(), ["k 1 1", "k 2 2"]);
}

#[test]
fn what_cannot_be_gathered_says_why() {
    for (options, line, expected) in [
        ("", "k 1 1", "the record has no header `correlationId`"),
        ("--correlation=#key", "k 1 1", "nothing would release the record"),
        ("--correlation=#key --release=size()", "k 1 1", "`size()` must give true or false"),
        ("--correlation=#key --release=true", "- 1 1", "the record has no group, as `#key` is null"),
        ("--correlation=#key --release=true", "k - 1", "a tombstone has no payload"),
    ] {
        let mut rig = Rig::new(&AGGREGATOR, options);
        assert_eq!(rig.main(line), "");
        assert!(rig.dead[0].1.starts_with(expected), "{}", rig.dead[0].1);
    }
    let error = instance(&AGGREGATOR, "--release=payload.last").err().unwrap();
    assert!(error.starts_with("--release: a group of records has no `payload`"), "{error}");
}
