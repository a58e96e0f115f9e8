//! The headline ratios as a bar chart. It has no background, and colours that show on both white and black.

use crate::contest::Outcome;
use crate::report::{median, ratios};
use crate::running::Sample;

const TITLE: &str = "Records per CPU-second: Leat as a multiple of each peer";
const LABELS: f64 = 320.0;
const LONGEST: f64 = 320.0;
const TOP: usize = 36;
const ROW: usize = 26;

pub struct Bar {
    label: String,
    ratio: f64,
}

/// The first outcome against each peer.
pub fn bars(work: &str, outcomes: &[Outcome]) -> Vec<Bar> {
    let bar = |peer: &Outcome| {
        let ratio = median(&mut ratios(&peer.samples, &outcomes[0].samples, Sample::cpu_micros))?;
        Some(Bar { label: format!("{work}, against {}", peer.name), ratio })
    };
    outcomes.iter().filter(|outcome| outcome.is_peer).filter_map(bar).collect()
}

pub fn svg(bars: &[Bar]) -> String {
    let unit = LONGEST / bars.iter().map(|bar| bar.ratio).fold(1.0, f64::max);
    let (width, bottom, parity) = (LABELS + LONGEST + 60.0, TOP + ROW * bars.len(), LABELS + unit);
    let row = |(index, Bar { label, ratio }): (usize, &Bar)| {
        let (top, length) = (TOP + ROW * index, ratio * unit);
        let (baseline, before, after) = (top + 14, LABELS - 10.0, (LABELS + length).max(parity) + 6.0);
        format!(
            r##"  <text x="{before}" y="{baseline}" text-anchor="end">{label}</text>
  <rect x="{LABELS}" y="{top}" width="{length:.1}" height="18" rx="2" fill="#2f81f7"/>
  <text x="{after:.1}" y="{baseline}" font-weight="600">{ratio:.1}×</text>
"##
        )
    };
    let (rows, height, note): (String, _, _) = (bars.iter().enumerate().map(row).collect(), bottom + 24, bottom + 16);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img"
     font-family="system-ui, sans-serif" font-size="13" fill="#757c85">
  <title>{TITLE}</title>
  <text x="{}" y="18" text-anchor="middle" font-size="15" font-weight="600">{TITLE}</text>
{rows}  <path d="M{parity:.1} {}V{bottom}" stroke="#d29922" stroke-width="1.5" stroke-dasharray="4 3"/>
  <text x="{parity:.1}" y="{note}" text-anchor="middle">the peer</text>
</svg>
"##,
        width / 2.0,
        TOP - 6
    )
}
