use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use leat_conformance::assert_has;
use leat_core::app::{App, OpenContext, SourceBatch, SourceReader, Start};
use leat_core::options::Options;
use tempfile::TempDir;

use crate::source::FILE;

/// Does to the source what the runner does, and to its folder what other programs do.
struct Rig {
    folder: TempDir,
    options: String,
    reader: Option<Box<dyn SourceReader>>,
    committed: Start,
    /// The value of each record. A dead letter has `!` and its reason.
    values: Vec<String>,
    /// Two writes of a test would otherwise share a tick of the file system's clock.
    clock: SystemTime,
}

impl Rig {
    fn new(options: &str) -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), SystemTime::now());
        Self { folder, options: options.into(), reader: None, committed: Start::default(), values: Vec::new(), clock }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().append(true).create(true).open(self.path(name)).unwrap();
        self.clock += Duration::from_secs(2);
        file.write_all(bytes.as_ref()).and_then(|()| file.set_modified(self.clock)).unwrap();
    }

    fn replace(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), "").unwrap();
        self.append(name, bytes);
    }

    fn restart(&mut self, more_options: &str) {
        (self.options, self.reader) = (format!("{} {more_options}", self.options), None);
    }

    /// Returns whether the batch had anything.
    async fn poll(&mut self, most: usize, commits: bool) -> bool {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                let given =
                    format!("directory={} delay-when-empty=0s settle=0s {}", self.path("").display(), self.options);
                let options: Options = given.split_whitespace().map(|option| option.split_once('=').unwrap()).collect();
                let App::Positioned(source) = (FILE.build)(&options).unwrap() else { panic!("not a source") };
                let context =
                    OpenContext { label: "file".into(), host: Ipv4Addr::LOCALHOST.into(), stores_offsets: false };
                source.read_from(self.committed.clone(), &context).await.unwrap()
            }
        };
        let mut batch = SourceBatch::new(most, usize::MAX);
        reader.poll(&mut batch).await.unwrap();
        let has_anything = !batch.is_empty();
        if commits {
            self.values.extend(batch.records.iter().map(|record| match SourceBatch::unreadable(record) {
                Some(rejection) => format!("!{}", rejection.reason),
                None => String::from_utf8_lossy(record.value.as_deref().unwrap()).into_owned(),
            }));
            self.committed.advance(batch.positions);
            reader.acknowledge().await.unwrap();
            self.reader = Some(reader);
        }
        has_anything
    }

    /// The values since the last call.
    async fn drain(&mut self) -> Vec<String> {
        while self.poll(1000, true).await || self.poll(1000, true).await {}
        std::mem::take(&mut self.values)
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).and_then(|()| encoder.finish()).unwrap()
}

#[tokio::test]
async fn each_line_of_a_log_is_read_once_through_rotations_and_crashes() {
    for seed in 0..60 {
        // Half of a line must wait, and a copy must not. No one length of `--settle` is sure to do both in a test.
        let (mut random, writes_halves) = (fastrand::Rng::with_seed(seed), seed % 2 == 0);
        let mut rig = Rig::new(&format!(
            "mode=lines filename-pattern=app.log* settle={}",
            if writes_halves { "1h" } else { "0s" }
        ));
        let (mut written, mut rotations, mut rest) = (Vec::new(), 0, String::new());
        rig.append("app.log", "");
        for _ in 0..80 {
            match random.u8(..10) {
                0..=3 => {
                    for _ in 0..random.usize(1..6) {
                        written.push(format!("{:05} é{}", written.len(), "x".repeat(random.usize(..30))));
                        rest += &format!("{}{}", written.last().unwrap(), random.choice(["\n", "\r\n"]).unwrap());
                    }
                    let kept = rest.split_off(rest.floor_char_boundary(if writes_halves {
                        random.usize(..=rest.len())
                    } else {
                        rest.len()
                    }));
                    rig.append("app.log", std::mem::replace(&mut rest, kept));
                }
                4 => {
                    rig.append("app.log", std::mem::take(&mut rest));
                    rotations += 1;
                    let (rotated, contents) =
                        (format!("app.log.{rotations}"), std::fs::read(rig.path("app.log")).unwrap());
                    match if writes_halves { 0 } else { random.u8(..3) } {
                        0 => std::fs::rename(rig.path("app.log"), rig.path(&rotated)).unwrap(),
                        1 => rig.append(&rotated, contents),
                        _ => {
                            rig.append(&format!("{rotated}.gz"), gzip(contents));
                            std::fs::remove_file(rig.path("app.log")).unwrap();
                        }
                    }
                    rig.replace("app.log", "");
                }
                5 => rig.restart(""),
                _ => _ = rig.poll(random.usize(1..8), random.u8(..5) > 0).await,
            }
        }
        rig.append("app.log", rest);
        rig.restart("settle=0s");
        let mut read = rig.drain().await;
        read.sort();
        assert_eq!(read, written, "seed {seed}");
    }
}

#[tokio::test]
async fn csv_gives_the_same_rows_however_it_was_saved() {
    let utf_16 = |text: &str| "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let clean = "id,name\n1,Zoë\n2,\"a,\nb\"\n";
    let files: [(&str, Vec<u8>); 8] = [
        ("clean.csv", clean.into()),
        ("bom.csv", format!("\u{feff}{clean}").into()),
        ("unended.csv", clean.trim_end().into()),
        ("semicolons.CSV", "id;name\r\n1;Zoë\r\n2;\"a,\nb\"\r\n".into()),
        ("tabs.txt", utf_16("id\tname\r\n1\tZoë\r\n2\t\"a,\nb\"\r\n")),
        ("title.csv", "Report for June\n\nid,name\n\n1,Zoë\n,\n2,\"a,\nb\"\n\n".into()),
        ("old-mac.csv", "id,name\r1,Zoë\r2,\"a,\nb\"\r".into()),
        ("packed.csv.gz", gzip(clean)),
    ];
    let mut rig = Rig::new("mode=csv");
    for (name, bytes) in files {
        rig.append(name, bytes);
        rig.poll(1, true).await;
        rig.restart("");
        assert_eq!(rig.drain().await, [r#"{"id":"1","name":"Zoë"}"#, r#"{"id":"2","name":"a,\nb"}"#], "{name}");
    }
}

#[tokio::test]
async fn a_broken_row_is_a_dead_letter_and_the_rows_after_it_are_read() {
    let mut rig = Rig::new("mode=csv");
    rig.append("a.csv", b"a,b\n1,2\n1,2,3\nZo\xeb,2\n\"open,2\n5,6\n");
    let values = rig.drain().await;
    let parts = [r#""a":"1""#, "!a.csv: line 3", "line 4: the row is not UTF-8", "line 5: a quote", r#""a":"5""#];
    assert_eq!(values.len(), parts.len(), "{values:#?}");
    values.iter().zip(parts).for_each(|(value, part)| assert_has(value, part));

    let mut rig = Rig::new("mode=csv charset=windows-1252");
    rig.append("a.csv", b"a,b\nZo\xeb,2\n");
    assert_eq!(rig.drain().await, [r#"{"a":"Zoë","b":"2"}"#]);
}

#[tokio::test]
async fn a_file_is_read_only_once_it_is_whole() {
    let mut rig = Rig::new("settle=1h");
    rig.append("a", "half");
    assert!(rig.drain().await.is_empty());
    rig.restart("settle=0s");
    let mut open = File::options().append(true).open(rig.path("a")).unwrap();
    ["b.part", ".c", "_d"].into_iter().for_each(|name| rig.append(name, name));
    std::os::unix::fs::symlink("/etc/hostname", rig.path("link")).unwrap();
    assert!(rig.drain().await.is_empty());
    open.write_all(b" and half").unwrap();
    drop(open);
    assert_eq!(rig.drain().await, ["half and half"]);
    std::fs::rename(rig.path("b.part"), rig.path("b")).unwrap();
    std::fs::rename(rig.path("a"), rig.path("e")).unwrap();
    rig.append("b", "");
    assert_eq!(rig.drain().await, ["b.part"]);
    rig.append("b", "");
    assert!(rig.drain().await.is_empty(), "a touch is no change");
    rig.replace("b", "other");
    assert_eq!(rig.drain().await, ["other"]);
}

#[tokio::test]
async fn what_grows_after_it_was_sent_is_a_dead_letter_and_is_not_sent_twice() {
    for (mode, reason) in [("lines", "!a: line 1 has grown"), ("contents", "!a: it has grown")] {
        let mut rig = Rig::new(&format!("mode={mode}"));
        rig.append("a", "12");
        assert_eq!(rig.drain().await, ["12"]);
        rig.restart("");
        rig.append("a", "34\n");
        let values = rig.drain().await;
        assert!(matches!(&values[..], [only] if only.starts_with(reason)), "{values:?}");
    }
}

#[tokio::test]
async fn half_of_a_header_waits_for_its_writer() {
    let mut rig = Rig::new("mode=csv");
    let mut file = File::create(rig.path("a.csv")).unwrap();
    file.write_all(b"id,na").unwrap();
    assert!(rig.drain().await.is_empty());
    file.write_all(b"me\n1,x\n").unwrap();
    assert_eq!(rig.drain().await, [r#"{"id":"1","name":"x"}"#]);
}

#[tokio::test]
async fn a_last_line_that_ends_with_a_block_waits_for_its_rest() {
    let (mut rig, long) = (Rig::new("mode=lines"), "x".repeat(4094));
    rig.append("a", format!("a\n{long}"));
    assert_eq!(rig.drain().await, ["a"]);
    rig.append("a", "y\nz");
    assert_eq!(rig.drain().await, [&format!("{long}y"), "z"]);
    rig.append("a", "\nnext\n");
    assert_eq!(rig.drain().await, ["next"]);
}

#[tokio::test]
async fn a_gzip_file_that_was_cut_short_is_read_on_once_it_is_whole() {
    let lines: Vec<_> = (0..60_000).map(|number| format!("line {number}")).collect();
    let (mut rig, whole) = (Rig::new("mode=lines"), gzip(lines.join("\n")));
    rig.append("a.gz", &whole[..whole.len() * 3 / 4]);
    let mut values = rig.drain().await;
    assert_has(&values.pop().unwrap(), "not valid gzip");
    rig.append("a.gz", &whole[whole.len() * 3 / 4..]);
    values.extend(rig.drain().await);
    assert!(values == lines, "{} lines", values.len());
}

#[tokio::test]
async fn a_start_at_the_latest_takes_only_what_comes_after() {
    let mut rig = Rig::new("mode=lines");
    rig.committed.is_at_latest = true;
    rig.append("a", "old\n");
    assert!(rig.drain().await.is_empty());
    rig.restart("");
    rig.append("a", "new\n");
    assert_eq!(rig.drain().await, ["new"]);
}

#[tokio::test]
async fn a_new_log_waits_for_the_rest_of_the_one_that_was_compressed() {
    let mut rig = Rig::new("mode=lines settle=1h");
    rig.append("app.log", "a\n");
    assert_eq!(rig.drain().await, ["a"]);
    rig.append("app.log.1.gz", gzip("a\nb\n"));
    std::fs::remove_file(rig.path("app.log")).unwrap();
    rig.append("app.log", "c\n");
    assert!(rig.drain().await.is_empty());
    rig.restart("settle=0s");
    assert_eq!(rig.drain().await, ["b", "c"]);
}
