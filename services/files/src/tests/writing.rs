use leat_conformance::{Feeder, Flushing, assert_has, assert_rejected, batch_at, build, open, stored_offset};
use leat_core::app::{Sink, SinkError};
use tempfile::TempDir;

use super::files_in;
use crate::sink::FILE;

async fn sink(folder: &TempDir, options: &str) -> Box<dyn Sink> {
    open(&FILE, &format!("directory={} {options}", folder.path().display()), true).await.unwrap()
}

async fn feeder(folder: &TempDir, options: &str) -> Feeder {
    Feeder::claiming(Flushing::around(sink(folder, options).await)).await
}

fn texts(folder: &TempDir) -> Vec<(String, String)> {
    files_in(folder.path()).into_iter().map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap())).collect()
}

#[tokio::test]
async fn no_file_shows_before_its_flush_and_a_former_owner_leaves_none() {
    let (folder, options) = (TempDir::new().unwrap(), "format=jsonl compression=none roll-size=16");
    let (mut former, mut successor) = (sink(&folder, options).await, sink(&folder, options).await);
    let batch = batch_at(0, [r#"{"n":1}"#, "{\n\"n\":2}", r#"{"n":3}"#]);
    for sink in [&mut former, &mut successor] {
        stored_offset(sink).await;
        assert_eq!(sink.write(&batch).await.unwrap().flush_within, Some(Default::default()));
    }
    assert_eq!(former.flush().await, Err(SinkError::Fenced));
    assert_eq!(texts(&folder), []);
    successor.flush().await.unwrap();
    let files: Vec<_> = texts(&folder).into_iter().map(|(_, text)| text).collect();
    assert_eq!(files, ["{\"n\":1}\n{ \"n\":2}\n", "{\"n\":3}\n"]);
    stored_offset(&mut successor).await;
    assert_eq!(files_in(&folder.path().join("_leat/s.sink/staged")), []);
}

#[tokio::test]
async fn the_next_owner_publishes_what_was_committed() {
    let (folder, options) = (TempDir::new().unwrap(), "format=jsonl compression=none path=out");
    let mut first = sink(&folder, options).await;
    stored_offset(&mut first).await;
    first.write(&batch_at(0, ["1"])).await.unwrap();
    std::fs::write(folder.path().join("out"), "in the way").unwrap();
    assert!(matches!(first.flush().await, Err(SinkError::Retry(_))));
    std::fs::remove_file(folder.path().join("out")).unwrap();
    assert_eq!(feeder(&folder, options).await.next_offset, Some(1));
    first.flush().await.unwrap();
    assert!(matches!(&texts(&folder)[..], [(name, text)] if name.starts_with("out/") && text == "1\n"));
}

#[tokio::test]
async fn without_offsets_a_failed_flush_says_whether_a_file_may_show() {
    let folder = TempDir::new().unwrap();
    let options = format!("directory={} format=jsonl path=out", folder.path().display());
    for (in_the_way, may_show) in [("_leat/staged", false), ("out", true)] {
        let (mut sink, path) = (open(&FILE, &options, false).await.unwrap(), folder.path().join(in_the_way));
        sink.write(&batch_at(0, ["1"])).await.unwrap();
        std::fs::write(&path, "in the way").unwrap();
        assert!(matches!(sink.flush().await, Err(SinkError::Retry(_))));
        assert_eq!(sink.would_repeat(), may_show);
        std::fs::remove_file(path).unwrap();
    }
}

#[tokio::test]
async fn a_cell_of_csv_stays_text() {
    let folder = TempDir::new().unwrap();
    let rows = [
        r#"{"=a":"=1+1","b":-5,"c":"-5"}"#,
        r#"{"c":"","b":{"x":[1]},"=a":" @cmd"}"#,
        r#"{"b":"say \"hi\"\n;","d":"\t=x"}"#,
        "[1]",
    ];
    let rejected = feeder(&folder, "format=csv compression=none").await.feed(rows).await;
    assert_rejected(rejected, &[(3, "not a JSON object")]);
    let expected = "'=a,b,c,d\n'=1+1,-5,-5,\n' @cmd,\"{\"\"x\"\":[1]}\",\"\",\n,\"say \"\"hi\"\"\n;\",,\"'\t=x\"\n";
    assert_eq!(texts(&folder)[0].1, expected);
}

#[tokio::test]
async fn a_column_keeps_its_type_after_a_restart_and_nothing_is_rounded_to_fit() {
    let folder = TempDir::new().unwrap();
    assert_eq!(feeder(&folder, "format=parquet").await.feed([r#"{"a":1,"b":"x","c":9007199254740993}"#]).await, []);
    let rows = [r#"{"a":1.5}"#, r#"{"a":"1"}"#, r#"{"b":1}"#, r#"{"c":0.5}"#, r#"{"a":0.12345678901234567890123}"#];
    let expected = [(1, "column \"a\""), (2, "is for text"), (3, "whole numbers"), (4, "--column-types")];
    assert_rejected(feeder(&folder, "format=parquet").await.feed(rows).await, &expected);
    let partial = leat_conformance::change(1, Some(r#"{"a":1}"#), &[(leat_core::change::UNAVAILABLE, r#"["b"]"#)]);
    assert_rejected(feeder(&folder, "format=parquet").await.feed([partial]).await, &[(0, "REPLICA IDENTITY FULL")]);
    let as_text = "format=parquet column-types=a:text,b:text,c:text";
    assert_eq!(feeder(&folder, as_text).await.feed(rows).await, []);
}

#[tokio::test]
async fn too_many_open_files_are_finished_at_once() {
    let folder = TempDir::new().unwrap();
    let mut sink = sink(&folder, "format=jsonl path=n={payload} max-open-files=3").await;
    stored_offset(&mut sink).await;
    assert!(!sink.write(&batch_at(0, ["1", "2", "1"])).await.unwrap().flush_within.unwrap().is_zero());
    assert!(sink.write(&batch_at(3, ["3"])).await.unwrap().flush_within.unwrap().is_zero());
}

#[tokio::test]
async fn data_flows_modes_decide_what_becomes_of_a_file_that_is_there() {
    let [first, second] = [r#"{"f":"a/b","n":1}"#, r#"{"f":"a/b","n":2}"#];
    for (mode, expected, letters) in [
        ("append", format!("{first}\n{second}\n"), 0),
        ("replace", format!("{second}\n"), 0),
        ("ignore", format!("{first}\n"), 0),
        ("fail", format!("{first}\n"), 1),
    ] {
        for batches in [vec![vec![first, second]], vec![vec![first], vec![second]]] {
            let (folder, mut rejected) = (TempDir::new().unwrap(), 0);
            let mut feeder = feeder(&folder, &format!("mode={mode} name-expression=payload.f")).await;
            for batch in batches {
                rejected += feeder.feed(batch).await.len();
            }
            let astray = [r#"{"f":"../x"}"#, r#"{"f":"/x"}"#, r#"{"f":"_leat/x"}"#, r#"{"f":"a"}"#, r#"{"f":"a/b/c"}"#];
            assert_eq!(feeder.feed(astray).await.len(), astray.len());
            assert_eq!((texts(&folder), rejected), (vec![("a/b".to_owned(), expected.clone())], letters), "{mode}");
        }
    }
    let folder = TempDir::new().unwrap();
    feeder(&folder, "name=log suffix=bin binary=true").await.feed(["a", "b"]).await;
    assert_eq!(texts(&folder), [("log.bin".to_owned(), "ab".to_owned())]);
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    for (options, part) in [
        ("path=a", "it needs --format"),
        ("format=csv name=a", "no --format"),
        ("format=csv compression=snappy", "only for Parquet"),
        ("format=parquet column-types=a:integer-ish", "--column-types"),
        ("format=csv path=../a", "would leave"),
    ] {
        assert_has(&build(&FILE, &format!("directory=out {options}")).err().unwrap(), part);
    }
}
