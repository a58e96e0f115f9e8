//! What every sink must do.

use leat_conformance::{Store, async_trait, suite};
use tokio::sync::MutexGuard;

use super::outages::{FAIL_POINT, fail};
use super::*;

suite!(replica_set, Collection::new().await);

struct Collection {
    db: Db,
    user: String,
    fail_points: Option<MutexGuard<'static, ()>>,
}

impl Collection {
    async fn new() -> Self {
        let db = Db::new().await;
        let collation = doc! { "locale": "en", "strength": 2 };
        db.run(doc! { "create": "c", "collation": collation, "validator": { "n": { "$gte": 0 } } }).await;
        db.run(doc! { "createIndexes": "c", "indexes": [{ "name": "k", "key": { "k": 1 }, "unique": true }] }).await;
        Self { user: db.user("readWrite").await, db, fail_points: None }
    }
}

#[async_trait(?Send)]
impl Store for Collection {
    async fn open(&self, options: &str) -> Box<dyn Sink> {
        let key = if options.contains("upsert") { "key-fields=k" } else { "" };
        self.db.open(&format!("{} {key} {options}", self.user), true).await.unwrap()
    }

    async fn rows(&mut self) -> Vec<(String, i64)> {
        let row = |document: &Document| (document.get_str("k").unwrap().into(), document.get_i32("n").unwrap().into());
        self.db.documents("c").await.iter().map(row).collect()
    }

    async fn refuse_oddly(&mut self) -> Vec<&'static str> {
        let index = doc! { "name": "place", "key": { "place": "2dsphere" } };
        self.db.run(doc! { "createIndexes": "c", "indexes": [index] }).await;
        vec![
            r#"{"k":"off the globe","n":1,"place":{"type":"Point","coordinates":[0,100]}}"#,
            // The server refuses the whole command for this one, and does not say which document it is.
            r#"{"k":"damaged column","n":1,"v":{"$binary":{"base64":"AP8=","subType":"07"}}}"#,
        ]
    }

    fn outages(&self) -> Vec<&'static str> {
        vec!["missing right", "full disk", "failing commands", "failing storage"]
    }

    async fn set_outage(&mut self, outage: &str, is_on: bool) {
        if self.fail_points.is_none() {
            self.fail_points = Some(FAIL_POINT.lock().await);
        }
        let (db, mode) = (&self.db, if is_on { "alwaysOn" } else { "off" });
        match outage {
            "missing right" => {
                db.run(doc! { "updateUser": "readWrite", "roles": [if is_on { "read" } else { "readWrite" }] }).await;
            }
            "full disk" => fail(db, &["insert", "update"], mode, doc! { "errorCode": 14031 }).await,
            "failing commands" => fail(db, &["insert", "update"], mode, doc! { "errorCode": 2 }).await,
            _ => {
                let data = doc! { "collectionNS": format!("{}.c", db.admin.name()) };
                db.run_as_admin(doc! { "configureFailPoint": "failCollectionInserts", "mode": mode, "data": data })
                    .await;
            }
        }
    }
}
