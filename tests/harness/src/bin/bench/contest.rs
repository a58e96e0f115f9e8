//! Programs are warmed up by one rule, and then take turns, so that a slow minute of the machine falls on all of them.

use crate::purchases::Purchases;
use crate::running::Sample;
use crate::servers::Bench;

/// A program is warm when a full round spends less than this share of its CPU on compiling. A peer needs two in a row.
const STEADY: f64 = 0.03;
/// Keeps a round in the page cache, and the disk from filling.
const MOST_BYTES: usize = 400_000_000;
const FIRST_BYTES: usize = 4_000_000;

pub trait Contender {
    /// Works through about so many records, and checks what came of them.
    fn round(&mut self, purchases: &Purchases, records: usize) -> Sample;

    fn start_seconds(&self) -> Option<f64>;
}

pub struct Entrant<'a> {
    pub name: String,
    is_peer: bool,
    contender: Box<dyn Contender + 'a>,
    first_round: Option<usize>,
}

pub struct Outcome {
    pub name: String,
    pub is_peer: bool,
    pub start_seconds: Option<f64>,
    pub samples: Vec<Sample>,
}

impl<'a> Entrant<'a> {
    pub fn new(name: &str, is_peer: bool, contender: impl Contender + 'a) -> Self {
        Self { name: name.to_owned(), is_peer, contender: Box::new(contender), first_round: None }
    }

    /// For slow work: the records of its first round.
    pub fn starting_with(self, records: usize) -> Self {
        Self { first_round: Some(records), ..self }
    }

    /// Returns how many records make a round of the wanted length.
    fn warm_up(&mut self, bench: &Bench, purchases: &Purchases) -> usize {
        let settings = &bench.settings;
        let most = settings.records.min(MOST_BYTES / purchases.size).max(1);
        let (mut records, mut spent) = (self.first_round.unwrap_or(FIRST_BYTES / purchases.size).clamp(1, most), 0.0);
        let mut steady_rounds = 0;
        loop {
            let sample = self.contender.round(purchases, records);
            let is_full = records == most || sample.seconds * 2.0 >= settings.seconds as f64;
            let compiling = sample.compiling / (sample.compiling + sample.cpu_seconds.unwrap_or(0.0)).max(0.01);
            records = ((sample.rate() * settings.seconds as f64) as usize).clamp(most.min(100), most);
            spent += sample.seconds;
            // A compiler that is quiet for one round may only be waiting for its counters to fill.
            steady_rounds = if is_full && compiling < STEADY { steady_rounds + 1 } else { 0 };
            if steady_rounds > usize::from(self.is_peer) || spent >= settings.warm_up as f64 {
                eprintln!("{}: warmed for {spent:.0} s, until compiling took {:.0}%", self.name, compiling * 100.0);
                return records;
            }
        }
    }
}

pub fn hold(bench: &Bench, entrants: &mut [Entrant<'_>], purchases: &Purchases) -> Vec<Outcome> {
    let sizes: Vec<_> = entrants.iter_mut().map(|entrant| entrant.warm_up(bench, purchases)).collect();
    let mut samples = vec![Vec::new(); entrants.len()];
    for _ in 0..bench.settings.rounds {
        for ((entrant, samples), &records) in entrants.iter_mut().zip(&mut samples).zip(&sizes) {
            samples.push(entrant.contender.round(purchases, records));
        }
    }
    let outcome = |(entrant, samples): (&Entrant<'_>, _)| Outcome {
        name: entrant.name.clone(),
        is_peer: entrant.is_peer,
        start_seconds: entrant.contender.start_seconds(),
        samples,
    };
    entrants.iter().zip(samples).map(outcome).collect()
}
