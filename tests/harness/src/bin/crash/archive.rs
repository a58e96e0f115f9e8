//! The branch that writes each request into Parquet on MinIO, where DuckDB reads it.

use leat_harness::Bucket;

use crate::load::{Fate, Outcome, Request, body};
use crate::pipeline::Pipeline;

/// The column for `keep` cannot hold what `filter` rejects, so those are dead letters here too.
pub fn options(bucket: &Bucket, relay_port: u16) -> Vec<String> {
    let own =
        ["s3", "--format=parquet", "--roll-time=2s", "--path=dt={yyyy-MM-dd}/{HH-mm}", "--column-types=keep:boolean"];
    let relayed =
        bucket.options().into_iter().map(|it| it.replace(&bucket.endpoint, &format!("http://127.0.0.1:{relay_port}")));
    own.into_iter().map(String::from).chain(relayed).collect()
}

pub fn has_each_once(pipeline: &Pipeline<'_>, requests: &[Request]) -> bool {
    let (mut counts, mut damaged) = (vec![0; requests.len()], 0);
    let rows = pipeline.bucket.query("SELECT n, length(padding) FROM '**/*.parquet'");
    for (number, padding) in rows.iter().map(|row| row.split_once('|').unwrap()) {
        let number: usize = number.parse().unwrap();
        counts[number] += 1;
        damaged += usize::from(body(number).matches('x').count().to_string() != padding);
    }
    let letters = pipeline.servers.kafka.texts(&format!("error.{}.{}", pipeline.name("http"), pipeline.name("s3")));
    for letter in &letters {
        let number = serde_json::from_str::<serde_json::Value>(letter).unwrap()["n"].as_u64().unwrap() as usize;
        counts[number] += 1;
        damaged += usize::from(Fate::of(number) != Fate::DeadIn("filter") || *letter != body(number));
    }
    let lost =
        requests.iter().zip(&counts).filter(|(it, count)| it.outcome == Outcome::Accepted && **count == 0).count();
    let doubled = counts.iter().filter(|count| **count > 1).count();
    println!(
        "{} rows of Parquet, {} dead letters: {lost} lost, {doubled} doubled, {damaged} damaged",
        rows.len(),
        letters.len()
    );
    lost + doubled + damaged == 0
}
