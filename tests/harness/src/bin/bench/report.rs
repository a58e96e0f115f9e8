//! Markdown tables. A cell is the median of the rounds, with their range.

use crate::contest::Outcome;
use crate::running::Sample;

type Figure = fn(&Sample) -> Option<f64>;

pub fn heading(text: &str) {
    println!("### {text}\n");
}

/// `columns` has ` | ` between its names.
pub fn table(columns: &str, rows: impl IntoIterator<Item = (String, Vec<String>)>) {
    println!("| {columns} |\n|---|{}", "--:|".repeat(columns.matches('|').count()));
    rows.into_iter().for_each(|(name, cells)| println!("| {name} | {} |", cells.join(" | ")));
    println!();
}

/// Each program's figures, and then those of the first over each other's, round by round.
pub fn comparison(title: &str, outcomes: &[Outcome]) {
    const FIGURES: [Figure; 4] =
        [|sample| Some(sample.rate()), Sample::cpu_micros, Sample::broker_micros, |sample| sample.peak_mib];
    heading(title);
    let own = |outcome: &Outcome| {
        let cells = FIGURES.map(|figure| cell(outcome.samples.iter().filter_map(figure)));
        (outcome.name.clone(), [&cells[..], &[cell(outcome.start_seconds)]].concat())
    };
    table(
        "Program | Records/s | CPU µs/record | Broker's µs/record | Peak MiB | Start to ready, s",
        outcomes.iter().map(own),
    );

    let [first, others @ ..] = outcomes else { return };
    let ratio = |other: &Outcome| {
        let per_cpu_second = [Sample::cpu_micros, Sample::total_micros]
            .map(|figure| cell(ratios(&other.samples, &first.samples, figure)));
        let cells =
            [FIGURES[0], FIGURES[1], FIGURES[3]].map(|figure| cell(ratios(&first.samples, &other.samples, figure)));
        (format!("{} ÷ {}", first.name, other.name), [&per_cpu_second[..], &cells[..]].concat())
    };
    if !others.is_empty() {
        let columns = "Ratio | Records/CPU-second | The same with the broker | Records/s | CPU/record | Peak memory";
        table(columns, others.iter().map(ratio));
    }
}

pub fn ratios(over: &[Sample], under: &[Sample], figure: Figure) -> Vec<f64> {
    over.iter().zip(under).filter_map(|(over, under)| Some(figure(over)? / figure(under)?)).collect()
}

pub fn cell(values: impl IntoIterator<Item = f64>) -> String {
    let mut values: Vec<_> = values.into_iter().collect();
    let Some(middle) = median(&mut values) else { return "-".to_owned() };
    match values[..] {
        [least, .., most] => format!("{} ({}–{})", number(middle), number(least), number(most)),
        _ => number(middle),
    }
}

/// Also sorts them.
pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

pub fn number(value: f64) -> String {
    match value {
        1000.0.. if value.is_finite() => {
            let rounded = value.round() as u64;
            let thousands = rounded / 1000;
            let high = if thousands < 1000 { thousands.to_string() } else { number(thousands as f64) };
            format!("{high},{:03}", rounded % 1000)
        }
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}
