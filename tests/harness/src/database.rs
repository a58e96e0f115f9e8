use postgres::{Client, NoTls, SimpleQueryMessage};

use crate::{Process, block_on, server, unique, until, until_some};

/// A PostgreSQL database of its own. Each statement has a new connection, so restarts of the server do not matter.
pub struct Database {
    pub url: String,
    pub name: String,
}

impl Database {
    /// On the server that tests share.
    pub fn shared() -> Self {
        Self::on(&server("POSTGRES_URL"))
    }

    /// On the shared server whose log can be decoded.
    pub fn logical() -> Self {
        Self::on(&server("POSTGRES_LOGICAL_URL"))
    }

    pub fn on(server_url: &str) -> Self {
        let name = unique("test").replace('-', "_");
        Self { url: server_url.to_owned(), name: String::new() }.run(&format!("CREATE DATABASE {name}"));
        Self { url: format!("{}/{name}", server_url.rsplit_once('/').unwrap().0), name }
    }

    pub fn connect(&self) -> Client {
        until_some("PostgreSQL", || Client::connect(&self.url, NoTls).ok())
    }

    /// The rows that the statements give, with `|` between columns.
    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<String> {
        self.try_run(sql).unwrap()
    }

    /// Waits for exactly these rows. The table need not exist yet.
    #[track_caller]
    pub fn until_rows(&self, sql: &str, expected: &[&str]) {
        until(&format!("{sql} to give {expected:?}"), || self.try_run(sql).is_ok_and(|rows| rows == expected));
    }

    fn try_run(&self, sql: &str) -> Result<Vec<String>, postgres::Error> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        Ok(self.connect().simple_query(sql)?.into_iter().filter_map(row).collect())
    }
}

/// A whole-number field of each document in a collection of the shared MongoDB.
pub fn documents(database: &str, collection: &str, field: &str) -> Vec<i64> {
    block_on(async {
        let client = mongodb::Client::with_uri_str(server("MONGODB_URL")).await.unwrap();
        let collection = client.database(database).collection::<mongodb::bson::Document>(collection);
        let (mut cursor, mut numbers) = (collection.find(Default::default()).await.unwrap(), Vec::new());
        while cursor.advance().await.unwrap() {
            let document = cursor.current();
            numbers.push(document.get_i64(field).or_else(|_| document.get_i32(field).map(i64::from)).unwrap());
        }
        numbers
    })
}

/// What a query gives on the shared MariaDB, a row on each line.
pub fn mariadb_rows(query: &str) -> String {
    let url = server("MARIADB_URL");
    let (port, database) = url.rsplit_once(':').unwrap().1.split_once('/').unwrap();
    let mut client = std::process::Command::new("mariadb");
    client.args([
        "--no-defaults",
        "-h",
        "127.0.0.1",
        "-P",
        port,
        "-u",
        "root",
        "--skip-column-names",
        "-e",
        query,
        database,
    ]);
    Process::finish(&mut client, 0).stdout()
}
