//! `--child`.

use std::collections::BTreeMap;

use super::*;

const CHILD: &str = "child=items:payload.lines,order_id=id";
const ITEMS: &str = "SELECT order_id, n FROM items ORDER BY 1, 2";

async fn with_tables(mut db: Db) -> Db {
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, v integer, event varchar(20))").await;
    db.sql("CREATE TABLE items (order_id integer, n integer CHECK (n > 0), FOREIGN KEY (order_id) REFERENCES t (id))")
        .await;
    db
}

fn order(id: u32, version: u32, lines: &[u32]) -> String {
    let lines: Vec<_> = lines.iter().map(|n| format!(r#"{{"n":{n}}}"#)).collect();
    format!(r#"{{"id":{id},"v":{version},"lines":[{}]}}"#, lines.join(","))
}

#[tokio::test]
async fn any_changes_leave_each_row_with_the_children_of_its_last_record() {
    for db in Db::each().await {
        let (mut db, mut random) = (with_tables(db).await, fastrand::Rng::with_seed(1));
        let mut sink = db.sink(&format!("mode=upsert version-column=v id-column=event {CHILD}")).await;
        let (mut model, mut seen) = (BTreeMap::<u32, (u32, Vec<u32>)>::new(), Vec::new());
        for round in 0..12 {
            let (mut records, mut refused) = (Vec::new(), Vec::new());
            for index in 0..25 {
                let (id, version, event) = (random.u32(1..7), random.u32(..5), random.u32(..600).to_string());
                // In every other round some lines break the check, so that the batch is taken apart.
                let lines: Vec<_> = (0..random.u8(..4)).map(|_| random.u32(round % 2..9)).collect();
                let (kind, is_due) = (random.u8(..8), model.get(&id).is_none_or(|(stored, _)| *stored <= version));
                let mut record = match kind {
                    0 => keyed(&id.to_string(), None),
                    1 => Record::of(format!(r#"{{"id":{id},"v":{version}}}"#)),
                    _ => Record::of(order(id, version, &lines)),
                };
                leat_core::id::set_chosen(&mut record, event.as_bytes());
                records.push(record);
                match kind {
                    _ if seen.contains(&event) => {}
                    0 => drop(model.remove(&id)),
                    _ if !is_due => {}
                    1 => model.entry(id).or_default().0 = version,
                    _ if lines.contains(&0) => {
                        refused.push((index, "SQLSTATE"));
                        continue;
                    }
                    _ => drop(model.insert(id, (version, lines))),
                }
                seen.push(event);
            }
            assert_rejected(write(&mut sink, batch(records)).await, &refused);
            let mut items: Vec<_> =
                model.iter().flat_map(|(id, (_, all))| all.iter().map(move |n| format!("{id}|{n}"))).collect();
            items.sort();
            assert_eq!(db.sql(ITEMS).await, items);
            assert_eq!(
                db.sql("SELECT id, v FROM t ORDER BY 1").await,
                Vec::from_iter(model.iter().map(|(id, (v, _))| format!("{id}|{v}")))
            );
        }
    }
}

#[tokio::test]
async fn an_insert_writes_a_row_and_its_children_all_or_none_and_once_for_an_id() {
    for db in Db::each().await {
        let mut db = with_tables(db).await;
        db.sql("CREATE UNIQUE INDEX by_event ON t (event)").await;
        let mut sink = db.sink(&format!("id-column=event {CHILD}")).await;
        let first = with_id("a", &order(1, 0, &[1, 2]));
        let misfit = with_id("c", r#"{"id":3,"lines":[{"n":1},{"n":"x"}]}"#);
        let records = vec![
            first.clone(),
            first.clone(),
            with_id("b", &order(2, 0, &[3, 0])),
            misfit,
            with_id("d", r#"{"v":1,"lines":[{"n":1}]}"#),
            with_id("f", r#"{"id":6,"lines":"[]"}"#),
        ];
        let reasons = [(2, "SQLSTATE"), (3, "row 2 of items: column n"), (4, "no value for id"), (5, "needs a list")];
        assert_rejected(write(&mut sink, batch(records)).await, &reasons);
        assert_eq!(write(&mut sink, batch(vec![first, with_id("e", &order(5, 0, &[7; 150]))])).await, []);
        assert_eq!(db.sql("SELECT order_id, count(*) FROM items GROUP BY 1 ORDER BY 1").await, ["1|2", "5|150"]);
        assert_eq!(db.sql("SELECT id FROM t ORDER BY 1").await, ["1", "5"]);
    }
}

#[tokio::test]
async fn many_rows_are_replaced_at_once_and_two_spellings_of_a_key_are_one_row() {
    for mut db in Db::each().await {
        db.sql(
            "CREATE TABLE t (id numeric(9,1) PRIMARY KEY, v integer); CREATE TABLE items (order_id integer, n integer)",
        )
        .await;
        let mut sink = db.sink(&format!("mode=upsert {CHILD}")).await;
        for n in [1, 2] {
            let again = r#"{"id":7.0,"v":1,"lines":[{"n":2}]}"#.to_owned();
            assert_eq!(
                write(&mut sink, batch(records((0..300).map(|id| order(id, 0, &[n])).chain([again])))).await,
                []
            );
        }
        assert_eq!(db.sql("SELECT count(*), sum(n) FROM items").await, ["300|600"]);
    }
}

#[tokio::test]
async fn all_tables_are_created_from_the_records() {
    for mut db in Db::each().await {
        let children =
            "child=items:lines,order_id=id,price:#decimal(cents)/100,-cents;tags:tags,of_order=id;address:to,o=id";
        let mut sink =
            db.sink(&format!("initialize=true mode=upsert key-columns=id delete-when=payload.gone {children}")).await;
        assert_eq!(post(&mut sink, &[r#"{"id":"x","gone":true}"#, r#"{"id":"A","lines":[]}"#]).await, []);
        let whole = |id| {
            format!(r#"{{"id":"{id}","lines":[{{"id":9,"cents":1250}}],"tags":["x","y"],"to":{{"city":"Oslo"}}}}"#)
        };
        assert_eq!(post(&mut sink, &[&whole("A"), &whole("a"), &whole("b")]).await, []);
        assert_eq!(post(&mut sink, &[r#"{"id":"a","gone":true}"#, r#"{"id":"b","tags":null}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY 1").await, ["A", "b"]);
        assert_eq!(db.sql("SELECT order_id, price FROM items WHERE id = 9 ORDER BY 1").await, ["A|12.5", "b|12.5"]);
        assert_eq!(db.sql("SELECT * FROM tags ORDER BY 2").await, ["A|x", "A|y"]);
        assert_eq!(db.sql("SELECT * FROM address ORDER BY 1").await, ["A|Oslo", "b|Oslo"]);
    }
}

#[tokio::test]
async fn a_wrong_child_stops_the_start() {
    let db = with_tables(Db::new(Postgres).await).await;
    for (options, cause) in [
        ("mode=upsert child=items:lines,order_id=v", "by its key"),
        ("child=items:lines,orderid_=nothing", "has no column nothing"),
        ("child=items:lines,parent=id", "Fix --child"),
        ("child=missing:lines,order_id=id", "does not exist"),
    ] {
        assert_has(&db.refusal(options).await, cause);
    }
    for (child, cause) in
        [("items:lines", "nothing links"), ("items", "TABLE:EXPRESSION"), ("a:x,b=c;A:y,b=c", "twice")]
    {
        let options = Options::from_iter([("url", "jdbc:sqlite:x"), ("child", child)]);
        assert_has(&(SPEC.build)(&options).err().unwrap().message, cause);
    }
}

#[tokio::test]
async fn a_trigger_that_refuses_every_child_pauses_the_sink() {
    let mut db = with_tables(Db::new(Postgres).await).await;
    db.sql(
        "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'broken'; END $$;
         CREATE TRIGGER no BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION no()",
    )
    .await;
    let outcome = db.sink(CHILD).await.write(&batch(records([order(1, 0, &[]), order(2, 0, &[1])]))).await;
    assert!(matches!(&outcome, Err(SinkError::Undecided(cause)) if cause.contains("items refuses")), "{outcome:?}");
}
