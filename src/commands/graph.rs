use std::collections::HashMap;
use std::path::PathBuf;

use leat_runtime::status::Status;
use leat_topology::graph::{Edge, Graph};

use crate::definition::Definition;
use crate::error::{Error, require_no_errors};
use crate::{output, passed_on, trial};

const SAMPLES: usize = 3;
const SAMPLE_LENGTH: usize = 60;

#[derive(clap::Args)]
#[command(after_help = passed_on::FOR_APPS)]
pub struct Arguments {
    #[command(flatten)]
    definition: Definition,
    #[arg(long, value_enum, default_value_t = Format::Mermaid, ignore_case = true)]
    format: Format,
    /// Records, as for `leat test`. Each edge then shows what passed along it
    #[arg(long)]
    input: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Arguments {
    pub fn run(self, options: leat_topology::Arguments) -> Result<(), Error> {
        let mut loaded = self.definition.load(options)?;
        let mut traffic: Vec<(Edge, usize, Vec<String>)> = Vec::new();
        let mut indexes = HashMap::new();
        let status = match &self.input {
            None => require_no_errors(&loaded.report).map(|()| Status { apps: Vec::new() })?,
            Some(input) => trial::run(&mut loaded, input, false, |passage| {
                let index = *indexes.entry(passage.edge.clone()).or_insert_with(|| {
                    traffic.push((passage.edge, 0, Vec::new()));
                    traffic.len() - 1
                });
                let (_, count, samples) = &mut traffic[index];
                *count += 1;
                if samples.len() < SAMPLES {
                    samples.push(passage.record.value.as_deref().map_or("null".to_owned(), sample));
                }
            })?,
        };
        let mut graph = Graph::of(&loaded.plan);
        for step in status.apps.iter().flat_map(|app| &app.steps) {
            graph.label_after_step(&step.app, vec![output::count(step.records_out as usize, "record")]);
        }
        for (edge, count, samples) in traffic {
            graph.label(edge, [output::count(count, "record")].into_iter().chain(samples).collect());
        }
        let drawing = match self.format {
            Format::Mermaid => graph.mermaid(),
            Format::Dot => graph.dot(),
        };
        Ok(output::write(drawing.as_bytes())?)
    }
}

fn sample(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    match text.char_indices().nth(SAMPLE_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}
