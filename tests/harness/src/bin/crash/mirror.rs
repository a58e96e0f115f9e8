//! The branch of a database's changes: `postgres-cdc` reads two tables under random writes, one `jdbc` mirrors them, and
//! another keeps an audit table. Triggers write down what has really happened, in the same transactions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use fastrand::Rng;
use leat_harness::Database;

/// Upstream first.
pub const APPS: [&str; 3] = ["cdc", "mirror", "trail"];
/// Enough for a snapshot of many batches. Writes go to rows all over them, and past their end.
const ROWS: u32 = 6000;
const TABLES: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, version bigint, balance numeric(12,2), note text);
    CREATE TABLE tags (name text, kind int, version bigint, PRIMARY KEY (kind, name));";
const HISTORY: &str = r#"
    CREATE TABLE history (step bigserial, row_key text, event text);
    CREATE SEQUENCE versions;
    CREATE FUNCTION key_of(r jsonb) RETURNS text LANGUAGE sql
        AS $$ SELECT coalesce(r->>'id', format('{"name":"%s","kind":%s}', r->>'name', r->>'kind')) $$;
    CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE was text := CASE WHEN TG_OP <> 'INSERT' THEN key_of(to_jsonb(OLD)) END;
            now text := CASE WHEN TG_OP <> 'DELETE' THEN key_of(to_jsonb(NEW)) END;
    BEGIN
        INSERT INTO history (row_key, event) SELECT was, 'delete NULL' WHERE was IS NOT NULL AND was IS DISTINCT FROM now;
        INSERT INTO history (row_key, event)
            SELECT now, CASE WHEN was = now THEN 'update ' ELSE 'insert ' END || NEW.version WHERE now IS NOT NULL;
        RETURN NULL;
    END $$;
    CREATE TRIGGER remember AFTER INSERT OR UPDATE OR DELETE ON accounts FOR EACH ROW EXECUTE FUNCTION remember();
    CREATE TRIGGER remember AFTER INSERT OR UPDATE OR DELETE ON tags FOR EACH ROW EXECUTE FUNCTION remember();"#;

pub struct Mirror {
    pub source: Database,
    pub copy: Database,
    is_stopping: Arc<AtomicBool>,
    writers: Vec<JoinHandle<()>>,
}

impl Mirror {
    /// The writes begin at once, so that the snapshot is taken under them.
    pub fn start(server_url: &str) -> Self {
        let (source, copy) = (Database::on(server_url), Database::on(server_url));
        source.run(&format!(
            "{TABLES} {HISTORY} INSERT INTO accounts SELECT n, 0, n, repeat('x', 300) FROM generate_series(1, {ROWS}) n;
             INSERT INTO tags SELECT md5(n::text), n % 3, 0 FROM generate_series(0, {ROWS}, 5) n"
        ));
        // The trail has no key, so that nothing could hide a repeat.
        copy.run(&format!(
            "{TABLES} CREATE TABLE trail (arrival bigserial, change_id text, operation text, row_key text, row_data jsonb)"
        ));
        let is_stopping = Arc::<AtomicBool>::default();
        let writer = |seed| {
            let (url, is_stopping) = (source.url.clone(), is_stopping.clone());
            std::thread::spawn(move || write(&url, Rng::with_seed(seed), &is_stopping))
        };
        let writers = (0..2).map(writer).collect();
        Self { source, copy, is_stopping, writers }
    }

    /// `url` gives the address at which an app reaches a database.
    pub fn command(&self, app: &str, url: impl Fn(&Database) -> String) -> (&'static str, Vec<String>) {
        let (program, database, options) = match app {
            "cdc" => ("leat-postgres-cdc", &self.source, "--tables=tags,accounts --slot=crash"),
            "mirror" => ("leat-jdbc-sink", &self.copy, "--mode=upsert --table-expression=headers.cdc_table"),
            _ => ("leat-jdbc-sink", &self.copy, "--table-name=trail --function-definition=a --function.a=audit"),
        };
        (program, options.split(' ').map(String::from).chain([format!("--url={}", url(database))]).collect())
    }

    /// Stops the writes, and waits until the last of them has come through.
    pub fn until_captured(&mut self) {
        self.is_stopping.store(true, Relaxed);
        self.writers.drain(..).for_each(|writer| writer.join().unwrap());
        self.source.run("INSERT INTO accounts VALUES (-1, 0)");
        self.copy.until_rows("SELECT id FROM accounts WHERE id < 0", &["-1"]);
    }

    pub fn is_equal(&self) -> bool {
        let sql =
            "SELECT id, version, balance, md5(note) FROM accounts ORDER BY id; SELECT * FROM tags ORDER BY kind, name";
        let (expected, found) = (self.source.run(sql), self.copy.run(sql));
        let first = expected.iter().zip(&found).find(|(expected, found)| expected != found);
        println!("the mirror has {} of {} rows; the first that differs is {first:?}", found.len(), expected.len());
        expected == found
    }

    pub fn has_each_change_once(&self) -> bool {
        let by_key = |rows: Vec<String>| {
            let mut events = BTreeMap::<_, Vec<_>>::new();
            for (key, event) in rows.iter().filter_map(|row| row.split_once('|')) {
                events.entry(key.to_owned()).or_default().push(event.to_owned());
            }
            events
        };
        let history = by_key(self.source.run("SELECT row_key, event FROM history ORDER BY step"));
        let sql =
            "SELECT row_key, operation || ' ' || coalesce(row_data->>'version', 'NULL') FROM trail ORDER BY arrival";
        let trail = by_key(self.copy.run(sql));
        let is_wrong =
            |key: &&String| !follows(history.get(*key).map_or(&[], |it| it), trail.get(*key).map_or(&[], |it| it));
        let wrong: Vec<_> = history.keys().chain(trail.keys()).filter(is_wrong).collect();
        let counts =
            self.copy.run("SELECT count(*), count(DISTINCT change_id), sum((operation <> 'read')::int) FROM trail");
        let [all, distinct, changes] = counts[0].split('|').collect::<Vec<_>>().try_into().unwrap();
        let example = wrong.first().map(|key| (key, history.get(*key), trail.get(*key)));
        println!(
            "the trail has {all} rows with {distinct} ids, of which {changes} are changes; the first wrong key is {example:?}"
        );
        wrong.is_empty() && all == distinct
    }
}

/// Whether a row's trail is that row as a snapshot found it, if it was there, and then each later event once.
fn follows(history: &[String], trail: &[String]) -> bool {
    let read = trail.first().and_then(|first| first.strip_prefix("read "));
    let Some(before) = history.strip_suffix(&trail[usize::from(read.is_some())..]) else { return false };
    before.last().and_then(|event| event.split_once(' ')).map(|(_, version)| version).filter(|it| *it != "NULL") == read
}

/// A transaction that meets a crash or a deadlock is simply not repeated.
fn write(url: &str, mut random: Rng, is_stopping: &AtomicBool) {
    let mut client = None;
    while !is_stopping.load(Relaxed) {
        let statements: Vec<_> = (0..random.usize(1..6)).map(|_| statement(&mut random)).collect();
        client = client.or_else(|| postgres::Client::connect(url, postgres::NoTls).ok());
        client.take_if(|client| client.batch_execute(&statements.join(";")).is_err());
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn statement(random: &mut Rng) -> String {
    let [id, other] = [(); 2].map(|()| random.u32(..660) * (ROWS / 600));
    let (next, tag) = ("nextval('versions')", format!("name = md5('{id}') AND kind = {}", random.u8(..3)));
    match random.u8(..10) {
        0 => format!("DELETE FROM accounts WHERE id = {id}"),
        1 => format!("INSERT INTO accounts VALUES ({id}, {next}, 0.5) ON CONFLICT DO NOTHING"),
        2 => format!(
            "UPDATE accounts SET id = {other}, version = {next} WHERE id = {id} AND NOT EXISTS (SELECT FROM accounts WHERE id = {other})"
        ),
        // So large that PostgreSQL leaves it out of its log while it is unchanged.
        3 => format!(
            "UPDATE accounts SET version = {next}, note = (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 100)) WHERE id = {id}"
        ),
        4 | 5 => format!("UPDATE accounts SET version = {next}, balance = balance + 0.01 WHERE id = {id}"),
        6 => format!("DELETE FROM tags WHERE {tag}"),
        7 => format!("INSERT INTO tags VALUES (md5('{id}'), {}, {next}) ON CONFLICT DO NOTHING", other % 3),
        8 => format!("UPDATE tags SET name = md5('{other}'), version = {next} WHERE {tag}"),
        _ => format!("UPDATE tags SET version = {next} WHERE {tag}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_change_that_is_missed_or_repeated_is_found() {
        let events = |text: &str| text.split_terminator(',').map(String::from).collect::<Vec<_>>();
        let follows = |trail| super::follows(&events("insert 0,update 1,delete NULL,insert 2"), &events(trail));
        assert!(["read 2", "insert 2", "read 1,delete NULL,insert 2"].into_iter().all(follows));
        assert!(
            !["", "read 0,delete NULL,insert 2", "read 2,insert 2", "read 1", "insert 2,insert 2"]
                .into_iter()
                .any(follows)
        );
    }
}
