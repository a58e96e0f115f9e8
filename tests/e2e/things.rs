//! The table `things`, with a column of each of PostgreSQL's usual types, and random changes of it.

use fastrand::Rng;
use leat_harness::Database;

/// Text that PostgreSQL stores apart from its row, and so leaves out of its log while it is unchanged.
pub const LARGE: &str = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))";
const MOMENT: &str = "(timestamp '1900-01-01' + random() * interval '70000 days')";

/// The name and type of each column, and SQL for its values, with `;` between the choices.
pub fn columns() -> Vec<[String; 3]> {
    let table = format!(
        r#"small|smallint|-32768;random() * 32767
        medium|integer|2147483647;random() * -1e9
        big|bigint|-9223372036854775807;random() * 9e18
        yes|boolean|random() < 0.5
        single|real|random() * 1e10;'NaN';'-Infinity'
        twice|double precision|random() / 3e200;'Infinity'
        price|numeric(30,6)|random()::numeric * -1e20;0.000001
        exact|numeric|random()::numeric / 7;1.500;-1e40
        cash|money|(random() * 1e6)::numeric
        padded|char(5)|'a'
        short|varchar(40) DEFAULT 'none'|md5(random()::text);''
        note|text|E'it''s "é€😀" \\ \n';{LARGE}
        blob|bytea|'\x00ff';convert_to({LARGE}, 'UTF8')
        token|uuid|md5(random()::text)::uuid
        day|date|{MOMENT};'infinity';'0044-03-15 BC'
        clock|time|{MOMENT};'24:00'
        coarse|time(3)|{MOMENT}
        zoned|timetz|({MOMENT})::time || '+00'
        moment|timestamp|{MOMENT};'-infinity'
        millis|timestamp(3)|{MOMENT}
        instant|timestamptz|{MOMENT} || '+05:30';'infinity'
        span|interval|'1 year 2 months -3 days 04:05:06.789012';random() * interval '9 days'
        document|jsonb|'{{"a": [1, 2.50, null]}}';'"text"';jsonb_build_object('large', {LARGE})
        verbatim|json|'{{"b" : 1,  "a": 2}}'
        markup|xml|'<a>1</a>'
        mood|mood|'glad';'sad'
        host|inet|'10.0.0.1';'::1'
        flags|bit(10)|(random() * 1023)::int
        numbers|integer[]|'{{1,NULL,-3}}';'{{}}'
        words|text[]|ARRAY['a,b', '"', 'NULL'];ARRAY[{LARGE}]
        during|int4range|'[1,5)'"#
    );
    table
        .lines()
        .map(|line| line.trim().splitn(3, '|').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap())
        .collect()
}

pub fn random_change(random: &mut Rng, columns: &[[String; 3]]) -> String {
    let value = |random: &mut Rng, [_, its_type, choices]: &[String; 3]| {
        let choice = random.choice(choices.split(';').chain(["NULL"]).collect::<Vec<_>>()).unwrap();
        format!("({choice})::{}", its_type.split(" DEFAULT").next().unwrap())
    };
    let (id, other) = (random.u8(..60), random.u8(..60));
    match random.u8(..10) {
        0 => format!("DELETE FROM things WHERE id = {id}"),
        1 | 2 => format!("UPDATE things SET id = {other} WHERE id = {id} AND {other} NOT IN (SELECT id FROM things)"),
        3..=5 => {
            let values: Vec<_> = columns.iter().map(|column| value(random, column)).collect();
            format!("INSERT INTO things VALUES ({id}, {}) ON CONFLICT DO NOTHING", values.join(", "))
        }
        _ => {
            let column = random.choice(columns).unwrap();
            format!("UPDATE things SET {} = {} WHERE id = {id}", column[0], value(random, column))
        }
    }
}

pub fn create(database: &Database) {
    let declared: Vec<_> = columns().iter().map(|[name, its_type, _]| format!("{name} {its_type}")).collect();
    database.run("CREATE TYPE mood AS ENUM ('glad', 'sad')");
    database.run(&format!("CREATE TABLE things (id integer PRIMARY KEY, {})", declared.join(", ")));
}

/// `compared` gives the SQL for a column's name.
#[track_caller]
pub fn assert_mirrored(source: &Database, mirror: &Database, compared: impl Fn(&str) -> String) {
    let mut differences = Vec::new();
    for [name, ..] in &columns() {
        let query = format!("SELECT id, {} FROM things ORDER BY id", compared(name));
        let (expected, found) = (source.run(&query), mirror.run(&query));
        assert!(expected.len() > 30 && expected.len() == found.len(), "{} rows for {}", found.len(), expected.len());
        let first = expected.iter().zip(&found).find(|(expected, found)| expected != found);
        differences.extend(first.map(|(expected, found)| format!("{name} is {found:.80}, not {expected:.80}")));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
