//! The `jdbc` source, on each of its databases.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use leat_harness::{Database, Process, server, unique, until};
use tempfile::TempDir;

use super::Source;

/// A database with a table of `id`, `name` and `seen`.
struct Table {
    url: String,
    name: String,
    /// The database's own client, and what it needs to reach it.
    client: Vec<String>,
    _folder: TempDir,
}

impl Table {
    fn on(product: &str) -> Self {
        let (name, folder) = (unique("t").replace('-', "_"), TempDir::new().unwrap());
        let file = folder.path().join("a.db").display().to_string();
        let (url, client, id) = match product {
            "POSTGRES_URL" => {
                let url = Database::shared().url;
                (url.clone(), format!("psql -qAt -v ON_ERROR_STOP=1 {url}"), "bigserial PRIMARY KEY")
            }
            "SQLITE" => (format!("jdbc:sqlite:{file}"), format!("sqlite3 -bail {file}"), "INTEGER PRIMARY KEY"),
            _ => {
                let url = server(product);
                let port = url.rsplit([':', '/']).nth(1).unwrap();
                let client = format!("mariadb --no-defaults -h 127.0.0.1 -P {port} -u root -n -N leat");
                (url, client, "bigint AUTO_INCREMENT PRIMARY KEY")
            }
        };
        let client = client.split(' ').map(str::to_owned).collect();
        let table = Self { url, name, client, _folder: folder };
        table.run(&format!("CREATE TABLE {{t}} (id {id}, name varchar(40), seen int DEFAULT 0)"));
        table
    }

    fn session(&self) -> Session {
        let mut command = Command::new(&self.client[0]);
        let mut child = command.args(&self.client[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut session =
            Session { output: BufReader::new(child.stdout.take().unwrap()), child, table: self.name.clone() };
        if self.client[0] == "sqlite3" {
            session.run("PRAGMA busy_timeout = 30000");
        }
        session
    }

    fn run(&self, sql: &str) -> Vec<String> {
        self.session().run(sql)
    }

    fn source(&self, options: &[&str]) -> Source {
        let common = [format!("--url={}", self.url), "--fixed-delay=50ms".to_owned()];
        let own = options.iter().map(|option| option.replace("{t}", &self.name));
        Source::new("jdbc-source", &common.into_iter().chain(own).collect::<Vec<_>>())
    }
}

struct Session {
    child: Child,
    output: BufReader<ChildStdout>,
    table: String,
}

impl Session {
    /// `{t}` stands for the table.
    fn run(&mut self, sql: &str) -> Vec<String> {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}; SELECT 'done';", sql.replace("{t}", &self.table)).unwrap();
        let next = || (&mut self.output).lines().next().expect("the statement has failed").unwrap();
        std::iter::repeat_with(next).take_while(|line| line != "done").collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

const INCREMENTING: &[&str] = &["--table-name={t}", "--incrementing=id"];

fn names(source: &Source, count: usize) -> Vec<String> {
    let name =
        |text: String| serde_json::from_str::<serde_json::Value>(&text).unwrap()["name"].as_str().unwrap().to_owned();
    source.until_read(count).iter().map(|record| name(record.text())).collect()
}

fn follows_a_column(product: &str) {
    let table = Table::on(product);
    let source = table.source(INCREMENTING);
    table.run("INSERT INTO {t} (name) VALUES ('a')");
    source.crash("before-write:1");
    source.crash("after-write:1");
    let mut process = source.resume();
    source.until_values(&[r#"{"id":1,"name":"a","seen":0}"#]);

    // SQLite has one writer at a time, so no row of it commits late.
    let (mut slow, commits_late) = (table.session(), product != "SQLITE");
    table.run("BEGIN; INSERT INTO {t} (name) VALUES ('never'); ROLLBACK");
    slow.run(&format!("{} INSERT INTO {{t}} (name) VALUES ('late')", if commits_late { "BEGIN;" } else { "" }));
    table.run("INSERT INTO {t} (name) VALUES ('early')");
    if commits_late {
        process.until_logged("wait for a transaction");
        assert_eq!(names(&source, 1), ["a"]);
        slow.run("COMMIT");
    }
    assert_eq!(names(&source, 3), ["a", "late", "early"]);
    process.stop();
}

fn marks_the_rows_that_are_sent(product: &str) {
    let table = Table::on(product);
    let update = "--update=UPDATE {t} SET seen = seen + 1 WHERE name IN (:NAME)";
    let source = table.source(&["--query=SELECT name FROM {t} WHERE seen = 0 ORDER BY id;", update, "--max-rows=2"]);
    let backslash = if product.starts_with('M') { r"\\" } else { r"\" };
    table.run(&format!("INSERT INTO {{t}} (name) VALUES ('a'), ('it''s'), ('{backslash}'') OR 1=1 --'), ('é'), ('z')"));
    source.crash("before-write:1");
    assert_eq!(table.run("SELECT sum(seen) FROM {t}"), ["0"]);
    source.crash("after-write:2");
    let mut process = source.resume();
    until("each row to be marked once", || table.run("SELECT count(*) FROM {t} WHERE seen = 1") == ["5"]);
    assert_eq!(names(&source, 5), ["a", "it's", r"\') OR 1=1 --", "é", "z"]);
    process.stop();

    table.run("INSERT INTO {t} (name) VALUES ('twin'), ('twin'), ('twin')");
    Process::finish(source.command().arg("--instance-id=a"), 1).assert_logged("would mark 3 rows where 2 were sent");
    assert_eq!(table.run("SELECT sum(seen) FROM {t}"), ["5"]);
}

macro_rules! on_each_database {
    ($($name:ident: $product:literal),*) => {$(
        mod $name {
            #[test]
            fn a_row_that_commits_late_is_not_missed() {
                super::follows_a_column($product);
            }

            #[test]
            fn an_update_marks_only_rows_that_are_committed() {
                super::marks_the_rows_that_are_sent($product);
            }
        }
    )*};
}

on_each_database!(postgres: "POSTGRES_URL", mysql: "MYSQL_URL", mariadb: "MARIADB_URL", sqlite: "SQLITE");

#[test]
fn what_would_miss_rows_is_refused() {
    let table = Table::on("POSTGRES_URL");
    for (options, status, part) in [
        (&["--table-name={t}", "--incrementing=seen"], 1, "--trust-order"),
        (&["--table-name={t}", "--incrementing=name"], 1, "of whole numbers"),
        (&["--query=SELECT id FROM {t}", "--update=UPDATE {t} SET seen = 1"], 2, "(:id)"),
        (&["--query=SELECT id FROM {t}", "--update=DELETE FROM {t} WHERE name = :name"], 1, "no such column"),
    ] {
        Process::finish(&mut table.source(options).command(), status).assert_logged(part);
    }
    let source = table.source(INCREMENTING);
    table.run("INSERT INTO {t} (name) VALUES ('a'), ('b')");
    let mut process = source.start();
    source.until_read(2);
    table.run("TRUNCATE {t} RESTART IDENTITY");
    until("it to see the empty table", || source.tool("offsets show", &[], 0).stdout().contains(r#""highest":null"#));
    table.run("INSERT INTO {t} (name) VALUES ('again')");
    assert_eq!(process.exit().code(), Some(1));
    process.assert_logged("its numbers have started again");
}

#[test]
fn mysqls_values_keep_their_digits() {
    for product in ["MYSQL_URL", "MARIADB_URL"] {
        let table = Table::on(product);
        table.run(
            "ALTER TABLE {t} ADD f float DEFAULT 1234567.9, ADD d decimal(6,2) zerofill DEFAULT 0.5, ADD b varbinary(2) DEFAULT 0x00ff,
               ADD u bigint unsigned DEFAULT 18446744073709551615, ADD day date DEFAULT '2025-06-01', ADD t time(1) DEFAULT '-25:00:01.5',
               ADD at datetime(3) DEFAULT '2025-06-01 00:00:00', ADD bits bit(9) DEFAULT b'101';
             INSERT INTO {t} () VALUES ()",
        );
        let source = table.source(INCREMENTING);
        let _process = source.start();
        source.until_values(&[concat!(
            r#"{"id":1,"name":null,"seen":0,"f":1234567.9,"d":0.50,"b":"AP8=","u":18446744073709551615,"day":"2025-06-01","#,
            r#""t":"-25:00:01.5","at":"2025-06-01T00:00:00","bits":"101"}"#
        )]);
    }
}
