//! What every sink must do, on each database.

use leat_conformance::{Store, async_trait, suite};

use super::*;

suite!(postgres, Table::new(Postgres).await);
suite!(mariadb, Table::new(MariaDb).await);
suite!(mysql, Table::new(MySql).await);
suite!(sqlite, Table::new(Sqlite).await);

struct Table {
    db: Db,
    /// The options of a user whose rights can be taken away.
    user: String,
}

impl Table {
    async fn new(server: Server) -> Self {
        let mut db = Db::new(server).await;
        let key = match server {
            Postgres => {
                db.sql("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
                    .await;
                "text COLLATE loose"
            }
            MariaDb | MySql => "varchar(40) CHARACTER SET utf8mb3",
            Sqlite => "text COLLATE NOCASE",
        };
        db.sql(&format!("CREATE TABLE t (k {key} PRIMARY KEY, n integer CHECK (n >= 0), note text)")).await;
        db.sql("CREATE TABLE audit (what integer NOT NULL); CREATE TABLE lookup (what text)").await;
        db.open("", true).await.unwrap();
        let mut user = String::new();
        if server != Sqlite {
            user = db.user().await;
            for table in ["leat_offsets", "leat_dead_letters", "audit", "lookup"] {
                db.sql(&format!("GRANT ALL ON {table} TO {}", db.name)).await;
            }
        }
        Self { db, user }
    }
}

#[async_trait(?Send)]
impl Store for Table {
    async fn open(&self, options: &str) -> Box<dyn Sink> {
        self.db.open(&format!("{} {options}", self.user), true).await.unwrap()
    }

    async fn rows(&mut self) -> Vec<(String, i64)> {
        let rows = self.db.sql("SELECT k, n FROM t").await;
        rows.iter().map(|row| row.split_once('|').map(|(k, n)| (k.into(), n.parse().unwrap())).unwrap()).collect()
    }

    async fn refuse_oddly(&mut self) -> Vec<&'static str> {
        let mut payloads = vec![r#"{"k":"early","n":13}"#, r#"{"k":"late","n":14}"#];
        let (early, late) = match self.db.server {
            Postgres => ("SELECT what INTO STRICT new.note FROM lookup", "RAISE internal_error"),
            MariaDb | MySql => ("SIGNAL SQLSTATE '45000'", "SET @x = (SELECT 1 UNION ALL SELECT 2)"),
            Sqlite => ("SELECT RAISE(ROLLBACK, 'no')", "SELECT abs(-9223372036854775808)"),
        };
        self.db.trigger("early", "BEFORE INSERT", "new.n = 13", early).await;
        self.db.trigger("late", "AFTER INSERT", "new.n = 14", late).await;
        if self.db.server == MySql {
            self.db.sql("CREATE INDEX short ON t ((CAST(note AS char(2))))").await;
            payloads.push(r#"{"k":"indexed","n":1,"note":"too long"}"#);
        }
        if matches!(self.db.server, MariaDb | MySql) {
            payloads.push(r#"{"k":"😀","n":1}"#);
        }
        payloads
    }

    fn outages(&self) -> Vec<&'static str> {
        let on_a_server = ["full disk", "missing right"].into_iter().filter(|_| self.db.server != Sqlite);
        ["trigger before", "trigger after", "broken audit", "missing table"].into_iter().chain(on_a_server).collect()
    }

    async fn set_outage(&mut self, outage: &str, is_on: bool) {
        let (db, name) = (&mut self.db, self.user.split(['=', ' ']).nth(1).unwrap_or_default());
        let (refuse, full) = match db.server {
            Postgres => ("RAISE 'closed for %', new.k", "RAISE disk_full"),
            MariaDb | MySql => ("SIGNAL SQLSTATE '45000'", "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114"),
            Sqlite => ("SELECT RAISE(ABORT, 'closed')", ""),
        };
        match (outage, is_on) {
            ("missing right", true) => drop(db.sql(&format!("REVOKE INSERT ON t FROM {name}")).await),
            ("missing right", false) => drop(db.sql(&format!("GRANT INSERT ON t TO {name}")).await),
            ("missing table", true) => drop(db.sql("ALTER TABLE t RENAME TO away").await),
            ("missing table", false) => drop(db.sql("ALTER TABLE away RENAME TO t").await),
            (_, false) => {
                drop(db.sql(if db.server == Postgres { "DROP FUNCTION f CASCADE" } else { "DROP TRIGGER f" }).await)
            }
            ("trigger before", _) => db.trigger("f", "BEFORE INSERT", "true", refuse).await,
            ("trigger after", _) => db.trigger("f", "AFTER INSERT", "true", refuse).await,
            ("broken audit", _) => db.trigger("f", "AFTER INSERT", "true", "INSERT INTO audit VALUES (NULL)").await,
            (_, true) => db.trigger("f", "BEFORE INSERT", "true", full).await,
        }
    }
}
