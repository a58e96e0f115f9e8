use bytes::Bytes;
use futures_util::TryStreamExt;
use leat_conformance::{Flushing, Store, async_trait, env, suite};
use leat_core::app::Sink;
use object_store::ObjectStoreExt;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::bucket::Bucket;
use crate::sink::{FILE, S3};

suite!(append_only folder, Folder(TempDir::new().unwrap()));
suite!(append_only bucket, Objects::new().await);

/// A record with no folder stands in for one that breaks a constraint.
const PATH: &str = "path={payload.n>=0?'rows':null}";

struct Folder(TempDir);

#[async_trait(?Send)]
impl Store for Folder {
    async fn open(&self, _: &str) -> Box<dyn Sink> {
        let options = format!("directory={} format=jsonl compression=none {PATH}", self.0.path().display());
        Flushing::around(leat_conformance::open(&FILE, &options, true).await.unwrap())
    }

    async fn rows(&mut self) -> Vec<(String, i64)> {
        let lines: Vec<u8> = super::files_in(self.0.path()).into_iter().flat_map(|(_, lines)| lines).collect();
        let rows = serde_json::Deserializer::from_slice(&lines).into_iter::<serde_json::Value>().map(Result::unwrap);
        rows.map(|row| (row["k"].as_str().unwrap().to_owned(), row["n"].as_i64().unwrap())).collect()
    }

    async fn refuse_oddly(&mut self) -> Vec<&'static str> {
        vec![r#"{"k":"cut","n":1"#, r#"{"k":"list","n":[]}"#]
    }

    fn outages(&self) -> Vec<&'static str> {
        vec!["_leat"]
    }

    /// A file takes the place of the sink's own folder.
    async fn set_outage(&mut self, name: &str, is_on: bool) {
        let (own, aside) = (self.0.path().join(name), self.0.path().join("aside"));
        match is_on {
            true => std::fs::rename(&own, aside).and_then(|()| std::fs::write(own, "")).unwrap(),
            false => std::fs::remove_file(&own).and_then(|()| std::fs::rename(aside, own)).unwrap(),
        }
    }
}

/// MinIO, behind a relay that can refuse.
struct Objects {
    options: String,
    is_down: watch::Sender<bool>,
}

impl Objects {
    async fn new() -> Self {
        let (listener, is_down) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(false));
        let options = format!(
            "bucket=leat/{} endpoint=http://{} access-key=leat-test secret-key=minio-secret",
            fastrand::u64(..),
            listener.local_addr().unwrap()
        );
        let outage = is_down.subscribe();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(env("S3_ENDPOINT").trim_start_matches("http://")).await.unwrap();
                let mut outage = outage.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = outage.wait_for(|is_down| *is_down) => {}
                        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        });
        Self { options, is_down }
    }
}

#[async_trait(?Send)]
impl Store for Objects {
    async fn open(&self, _: &str) -> Box<dyn Sink> {
        let options = format!("{} format=parquet {PATH}", self.options);
        Flushing::around(leat_conformance::open(&S3, &options, true).await.unwrap())
    }

    async fn rows(&mut self) -> Vec<(String, i64)> {
        let options = self.options.split(' ').map(|option| option.split_once('=').unwrap()).collect();
        let (store, mut rows) = (Bucket::read(&options).unwrap().open().unwrap(), Vec::new());
        for object in store.list(Some(&"rows".into())).try_collect::<Vec<_>>().await.unwrap() {
            let file: Bytes = store.get(&object.location).await.unwrap().bytes().await.unwrap();
            let reader = SerializedFileReader::new(file).unwrap();
            let read = reader.get_row_iter(None).unwrap().map(Result::unwrap);
            rows.extend(read.map(|row| (row.get_string(0).unwrap().clone(), row.get_long(1).unwrap())));
        }
        rows
    }

    async fn refuse_oddly(&mut self) -> Vec<&'static str> {
        vec![r#"{"k":"twice","n":1,"n":2}"#, r#"{"k":5,"n":1}"#]
    }

    fn outages(&self) -> Vec<&'static str> {
        vec!["no connection"]
    }

    async fn set_outage(&mut self, _: &str, is_on: bool) {
        self.is_down.send_replace(is_on);
    }
}
