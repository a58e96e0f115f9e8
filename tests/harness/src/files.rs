use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Rig, server, unique};

/// A part of MinIO's bucket that no other test uses.
pub struct Bucket {
    pub endpoint: String,
    pub prefix: String,
    python: String,
}

impl Bucket {
    pub fn shared() -> Self {
        Self { endpoint: server("S3_ENDPOINT"), prefix: unique("test"), python: server("PYTHON") }
    }

    /// The rig needs `minio` and `python`.
    pub fn on(rig: &Rig) -> Self {
        Self { endpoint: rig.get("S3_ENDPOINT").into(), prefix: unique("test"), python: rig.get("PYTHON").into() }
    }

    /// For an `s3` app. The key is the rig's, and with it the app looks for no other.
    pub fn options(&self) -> Vec<String> {
        let place = [format!("--bucket=leat/{}", self.prefix), format!("--endpoint={}", self.endpoint)];
        place.into_iter().chain(["--access-key=leat-test", "--secret-key=minio-secret"].map(String::from)).collect()
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        let key = format!("{}/{name}", self.prefix);
        Process::finish(script(&self.python).args(["put", &self.endpoint, &key]).arg(file.path()), 0);
    }

    pub fn download(&self) -> TempDir {
        let folder = TempDir::new().unwrap();
        Process::finish(script(&self.python).args(["get", &self.endpoint, &self.prefix]).arg(folder.path()), 0);
        folder
    }

    /// As [`duckdb`], on a copy of all its objects.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        query(&self.python, self.download().path(), sql)
    }
}

/// The rows that DuckDB gives in a folder, with `|` between columns.
#[track_caller]
pub fn duckdb(folder: &Path, sql: &str) -> Vec<String> {
    query(&server("PYTHON"), folder, sql)
}

#[track_caller]
fn query(python: &str, folder: &Path, sql: &str) -> Vec<String> {
    let rows = Process::finish(script(python).args(["query", sql]).current_dir(folder), 0).stdout();
    rows.lines().map(str::to_owned).collect()
}

fn script(python: &str) -> Command {
    let mut command = Command::new(python);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../reference/clients/files.py"));
    command
}
