//! Programs that read a topic, side by side.

use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::SystemTime;

use leat_harness::Process;
use tempfile::NamedTempFile;

use crate::chart::{self, Bar};
use crate::contest::{self, Contender, Entrant};
use crate::outputs::{Output, Table};
use crate::programs::{Job, Stack};
use crate::purchases::Purchases;
use crate::reader::Reader;
use crate::running::Sample;
use crate::servers::Bench;
use crate::topic::PARTITIONS;
use crate::{avro, report};

pub fn side_by_side(bench: &Bench, job: Job) -> Vec<Bar> {
    let entrant = |stack: Stack| match (stack, job) {
        (Stack::Floor, Job::Rows) => {
            Entrant::new(stack.name(bench, job), false, Psql { bench, table: Table::new(bench) })
        }
        _ => Entrant::new(stack.name(bench, job), stack.is_peer(), Reader::start(bench, stack, job)),
    };
    let (mut entrants, mut bars) = (job.stacks(bench).map(entrant).collect::<Vec<_>>(), None);
    for purchases in bench.purchases_of_each_size() {
        entrants.retain(|entrant| purchases.lines == "[]" || entrant.name != Stack::Connect.name(bench, job));
        let outcomes = contest::hold(bench, &mut entrants, &purchases);
        report::comparison(&title(job, &purchases), &outcomes);
        bars.get_or_insert_with(|| chart::bars(job.title(), &outcomes));
    }
    bars.unwrap_or_default()
}

pub fn refused(bench: &Bench) {
    let others = (0..bench.settings.against.len()).map(|index| (Stack::Against(index), Job::HalfOfRows));
    let entrant = |(stack, job): (Stack, Job)| {
        Entrant::new(&format!("{}, {}", job.title(), stack.name(bench, job)), false, Reader::start(bench, stack, job))
    };
    let cases = [(Stack::Leat, Job::Rows), (Stack::Leat, Job::HalfOfRows)].into_iter().chain(others);
    let purchases = bench.purchases();
    let outcomes = contest::hold(bench, &mut Vec::from_iter(cases.map(entrant)), &purchases);
    report::comparison(&title(Job::HalfOfRows, &purchases), &outcomes);
}

pub fn sliding(bench: &Bench) {
    let (job, purchases) = (Job::SlidingSum, Purchases::new(bench.settings.sizes[0], 1));
    let entrant = |stack: Stack| {
        let mut reader = Reader::start(bench, stack, job);
        // Until the first window is full, a record is in fewer of them. A round of the usual first size would take minutes.
        reader.round(&purchases, 1000);
        Entrant::new(stack.name(bench, job), stack.is_peer(), reader).starting_with(100)
    };
    let outcomes = contest::hold(bench, &mut Vec::from_iter(job.stacks(bench).map(entrant)), &purchases);
    report::comparison(&title(job, &purchases), &outcomes);
}

/// Leat with one option, against Leat with the other.
pub fn by_option(bench: &Bench, job: Job, options: [&str; 2]) {
    let entrant = |option| {
        let reader = Reader::start_with(bench, Stack::Leat, job, PARTITIONS, &[option]);
        Entrant::new(&format!("`{option}`"), false, reader)
    };
    let purchases = bench.purchases();
    report::comparison(&title(job, &purchases), &contest::hold(bench, &mut options.map(entrant), &purchases));
}

/// The first job against each of the others, on the same purchases.
pub fn by_job<const N: usize>(bench: &Bench, jobs: [Job; N]) {
    let mut entrants = jobs.map(|job| Entrant::new(job.title(), false, Reader::start(bench, Stack::Leat, job)));
    for purchases in bench.purchases_of_each_size() {
        report::comparison(&title(jobs[0], &purchases), &contest::hold(bench, &mut entrants, &purchases));
    }
}

/// The same purchases into the same kind of table. Sizes are those of the JSON.
pub fn by_format(bench: &Bench) {
    let options = ["--input-format=avro", "--schema-registry", &avro::start_registry()];
    let mut of_avro = Reader::start_with(bench, Stack::Leat, Job::Rows, PARTITIONS, &options);
    of_avro.feed.is_avro = true;
    let of_json = Reader::start(bench, Stack::Leat, Job::Rows);
    let mut entrants = [Entrant::new("Avro", false, of_avro), Entrant::new("JSON", false, of_json)];
    for purchases in bench.purchases_of_each_size() {
        report::comparison(&title(Job::Rows, &purchases), &contest::hold(bench, &mut entrants, &purchases));
    }
}

fn title(job: Job, purchases: &Purchases) -> String {
    let [size, keys] = [purchases.size, purchases.keys].map(|count| report::number(count as f64));
    let keys = if job == Job::SumByMinute { format!(", {keys} keys") } else { String::new() };
    format!("{}{keys}, {size}-byte records", job.title())
}

/// Copies rows from a file. Its CPU says nothing, as it parses nothing.
struct Psql<'a> {
    bench: &'a Bench,
    table: Table<'a>,
}

impl Contender for Psql<'_> {
    fn round(&mut self, purchases: &Purchases, records: usize) -> Sample {
        let file = NamedTempFile::new_in(&self.bench.folder).unwrap();
        let mut rows = BufWriter::new(&file);
        (0..records).for_each(|id| rows.write_all(purchases.row(id).as_bytes()).unwrap());
        rows.flush().unwrap();
        let (copy, began) =
            (format!(r"\copy {} FROM '{}'", self.table.name(), file.path().display()), SystemTime::now());
        Process::finish(Command::new("psql").args(["-X", &self.bench.database.url, "-c", &copy]), 0);
        let seconds = self.table.last_write().unwrap().duration_since(began).unwrap().as_secs_f64();
        self.table.check(purchases, 0..records);
        Sample { records, seconds, ..Sample::default() }
    }

    fn start_seconds(&self) -> Option<f64> {
        None
    }
}
