//! `pgcopy` reads a line as PostgreSQL's own `COPY` does.

use super::*;

#[tokio::test]
async fn any_line_gives_the_row_that_copy_makes_of_it() {
    let (mut db, mut random) = (Db::new(Postgres).await, fastrand::Rng::with_seed(1));
    db.sql("CREATE TABLE t (n integer, a text, b text); CREATE TABLE copied (LIKE t)").await;
    for (format, delimiter, pieces) in [
        ("text", "\t", ["a", "é", "\\N", "\\\\", "\\n", "\\\t", "\"", " "]),
        ("csv", ",", ["a", "\"\"", "\"x,y\"", "\"1\"\"2\"", "\"\n\"", "\\", "\\N", " "]),
    ] {
        let mut value = || (0..random.u8(..3)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
        let lines: Vec<_> = (0..200).map(|n| [n.to_string(), value(), value()].join(delimiter) + "\n").collect();
        let options = format!("url={} table-name=t columns=n,a,b format={format}", db.url);
        let mut sink = leat_conformance::open(&crate::pgcopy::SPEC, &options, false).await.unwrap();
        assert_eq!(write(&mut sink, batch(records(&lines))).await, []);
        let statement = format!("COPY copied FROM STDIN (FORMAT {format})");
        db.admin.copy(&statement, [lines.concat().into()].into_iter()).await.unwrap();
        assert_eq!(db.sql("(TABLE t EXCEPT TABLE copied) UNION ALL (TABLE copied EXCEPT TABLE t)").await, [""; 0]);
        assert_rejected(post(&mut sink, &["1", "1\n2"]).await, &[(0, "the line has 1"), (1, "several lines")]);
    }
    assert_eq!(db.sql("SELECT count(*) FROM t").await, ["400"]);
}
