//! The `s3` source, on MinIO.

use leat_harness::{Bucket, Process, until};

use super::Source;
use crate::support::{Stream, folder_with};

fn source(bucket: &Bucket, options: &[&str]) -> Source {
    let own = options.iter().chain(&["--delay-when-empty=100ms"]).map(|option| option.to_string());
    Source::new("s3-source", &bucket.options().into_iter().chain(own).collect::<Vec<_>>())
}

#[test]
fn each_row_of_each_object_is_read_once_and_the_object_is_deleted_after_that() {
    let (bucket, padding) = (Bucket::shared(), "x".repeat(100));
    bucket.put(
        "in/a b.csv",
        format!("n;padding\n{}", (0..30_000).map(|n| format!("{n};{padding}\n")).collect::<String>()),
    );
    bucket.put("other.txt", "n\n-1\n");
    let source = source(&bucket, &["--mode=csv", "--filename-pattern=*.csv", "--delete-remote-files=true"]);
    ["after-write:1", "before-write:2"].iter().for_each(|point| source.crash(point));
    let _process = source.resume();
    source.until_read(30_000);
    bucket.put("b.csv", format!("n,padding\n30000,{padding}"));
    let read = source.until_read(30_001);
    assert!(
        read.iter().map(|it| it.text()).eq((0..=30_000).map(|n| format!(r#"{{"n":"{n}","padding":"{padding}"}}"#)))
    );
    assert_eq!(read[0].header("file_name").unwrap().trim_matches('"'), "a b.csv");
    until("the objects to be deleted", || bucket.query("SELECT parse_filename(file) FROM glob('**')") == ["other.txt"]);
}

#[test]
fn an_object_that_is_replaced_is_read_again_only_if_it_differs() {
    let bucket = Bucket::shared();
    let source = source(&bucket, &[]);
    let _process = source.start();
    bucket.put("a", "first");
    source.until_values(&["first"]);
    bucket.put("a", "first");
    bucket.put("b", "first");
    source.until_values(&["first", "first"]);
    bucket.put("a", "second");
    source.until_values(&["first", "first", "second"]);
}

#[test]
fn files_of_one_name_in_two_folders_become_two_objects() {
    let (bucket, folder) = (Bucket::shared(), folder_with(&[]));
    for name in ["a", "b"] {
        std::fs::create_dir(folder.path().join(name)).unwrap();
        std::fs::write(folder.path().join(name).join("same"), name).unwrap();
    }
    let source = format!("file --directory={} --recursive=true --settle=0s", folder.path().display());
    let _stream = Stream::run(&format!("{source} | s3 {}", bucket.options().join(" ")), &[]);
    let objects = "SELECT right(filename, 6) || content FROM read_text('**/same') ORDER BY 1";
    until("both objects", || bucket.query(objects) == ["a/samea", "b/sameb"]);
}

#[test]
fn a_wrong_key_or_bucket_is_named_at_the_start() {
    let source = source(&Bucket::shared(), &[]);
    for (wrong, advice) in
        [("--secret-key=not-the-secret", "Check --access-key"), ("--bucket=missing", "Create the bucket")]
    {
        let name = wrong.split_once('=').unwrap().0;
        let options: Vec<_> = source.options.iter().map(|it| if it.starts_with(name) { wrong } else { it }).collect();
        let process = Process::finish(&mut Source::new("s3-source", &options).command(), 1);
        process.assert_logged(advice);
        assert!(!process.log().contains("not-the-secret"));
    }
}
