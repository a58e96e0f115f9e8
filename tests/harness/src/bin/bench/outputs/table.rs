//! A table of purchases, with no index.

use std::ops::Range;
use std::time::SystemTime;

use leat_harness::{Database, unique};

use super::Output;
use crate::purchases::{AMOUNTS, AT, ITEM, NOTE, Purchases, SCATTER};
use crate::servers::Bench;

pub struct Table<'a> {
    database: &'a Database,
    name: String,
    refuses_odd_ids: bool,
    /// The type as which `lines` is compared.
    lines_type: &'static str,
}

impl<'a> Table<'a> {
    /// A trigger notes when each statement ends, as asking for a count again and again would slow the writer.
    pub fn new(bench: &'a Bench) -> Self {
        let name = unique("purchases").replace('-', "_");
        bench.database.run(&format!(
            "CREATE TABLE {name} (id bigint, buyer text, item text, at timestamptz, note text, lines text, amount numeric)
                 WITH (autovacuum_enabled = false);
             CREATE TABLE {name}_writes (at timestamptz);
             CREATE FUNCTION {name}_note() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN INSERT INTO {name}_writes VALUES (clock_timestamp()); RETURN NULL; END';
             CREATE TRIGGER note AFTER INSERT ON {name} EXECUTE FUNCTION {name}_note()"
        ));
        Self { database: &bench.database, name, refuses_odd_ids: false, lines_type: "text" }
    }

    /// For a program that sorts an object's names, and so does not keep the text of `lines`.
    pub fn comparing_json(self) -> Self {
        Self { lines_type: "jsonb", ..self }
    }

    pub fn refusing_odd_ids(self) -> Self {
        self.database.run(&format!("ALTER TABLE {} ADD CHECK (id % 2 = 0)", self.name));
        Self { refuses_odd_ids: true, ..self }
    }
}

impl Output for Table<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn last_write(&self) -> Option<SystemTime> {
        self.database.connect().query_one(&format!("SELECT max(at) FROM {}_writes", self.name), &[]).unwrap().get(0)
    }

    fn check(&mut self, purchases: &Purchases, ids: Range<usize>) {
        let (Purchases { keys, lines, .. }, name, lines_type) = (purchases, &self.name, self.lines_type);
        let count = ids.clone().filter(|id| !self.refuses_odd_ids || id % 2 == 0).count();
        let counts = self.database.run(&format!(
            "SELECT count(*), count(DISTINCT id) FILTER (
                 WHERE id >= {} AND id < {} AND buyer = 'user-' || id * {SCATTER} % {keys} AND item = '{ITEM}'
                 AND at = '{AT}' AND note = '{NOTE}' AND lines::{lines_type} = '{lines}'
                 AND amount = id % {AMOUNTS} + 0.25
             ) FROM {name};
             TRUNCATE {name}, {name}_writes",
            ids.start, ids.end
        ));
        assert_eq!(counts, [format!("{count}|{count}")], "all rows, and the right ones");
        // So that none falls in the next program's round.
        self.database.run("CHECKPOINT");
    }
}
