use std::sync::Arc;

use leat_core::{Header, Record};
use leat_topology::{FusedStep, Report};

use super::*;
use crate::Configured;
use crate::fused::Tally;

type Step = (&'static str, &'static [(&'static str, &'static str)]);

const STEPS: [Step; 10] = [
    ("filter", &[("expression", "payload.n > 1")]),
    ("filter", &[("expression", "payload.n > ${LEAST}"), ("id-expression", "payload.n")]),
    ("transform", &[("expression", "{n: payload.n + 1, items: payload.items}")]),
    ("transform", &[("expression", "payload.n * 2")]),
    ("transform", &[("expression", "payload + '1'"), ("output-type", "text/plain")]),
    ("transform", &[("set", "{n: 12 / payload.n}")]),
    ("splitter", &[("expression", "payload.items")]),
    ("header-enricher", &[("headers", "seen=payload.toString()")]),
    ("bridge", &[("function.f", "transform --remove=items"), ("function-definition", "f")]),
    ("script", &[("script", "payload.n === 3 ? null : payload")]),
];

fn listed(steps: &[Step]) -> Vec<FusedStep> {
    let step = |(index, (app, options)): (usize, &Step)| {
        let options = options.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        FusedStep { name: format!("s.{index}"), app: app.to_string(), options }
    };
    steps.iter().enumerate().map(step).collect()
}

/// The stage of the last step, with the others fused into it.
fn stage_of(steps: &[FusedStep], variables: &[(&str, &str)]) -> Result<Arc<Stage>, String> {
    let (FusedStep { app, options, .. }, before) = steps.split_last().unwrap();
    let wiring =
        [("input", "in"), ("output", "out"), ("group", "g"), ("fused-steps", &serde_json::to_string(before).unwrap())];
    let flags = options.clone().into_iter().chain(wiring.map(|(name, value)| (name.into(), value.into()))).collect();
    let environment = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let (spec, mut report) = (leat_steps::named(app).unwrap(), Report::default());
    let configured = Configured::new(spec, &flags, &environment, false, "s.app", &mut report);
    configured.placeholders.unresolved.iter().for_each(|error| report.error("s.app", error));
    configured.instance.filter(|_| report.errors.is_empty()).map(|instance| instance.stage).ok_or(report.to_string())
}

#[test]
fn any_steps_give_the_same_records_and_counts_fused_as_with_topics_between_them() {
    let (mut random, variables) = (fastrand::Rng::with_seed(1), [("LEAST", "0")]);
    let (mut written, mut rejected) = (0, 0);
    for _ in 0..150 {
        let steps = listed(&Vec::from_iter((0..random.usize(2..5)).map(|_| random.choice(STEPS).unwrap())));
        let mut fused = stage_of(&steps, &variables).unwrap().task();
        let mut apart = Vec::from_iter(steps.chunks(1).map(|step| stage_of(step, &variables).unwrap().task()));
        for _ in 0..8 {
            let items =
                Vec::from_iter((0..random.u8(..4)).map(|n| format!(r#"{{"n":{},"items":[]}}"#, n + random.u8(..3))));
            let value = format!(r#"{{"n":{},"items":[{}]}}"#, random.u8(..5), items.join(","));
            let headers = [Header::new(id::HEADER, b"x")].into_iter().collect();
            let value = (random.u8(..10) > 0).then(|| value.into());
            let record = Record { key: Some("k".into()), value, headers, timestamp: Some(7) };

            let (mut records, mut tallies) = (vec![record.clone()], Vec::new());
            let expected = apart.iter_mut().zip(&steps).try_for_each(|(task, step)| {
                let (mut outputs, mut tally) = (Vec::new(), Tally::default());
                for record in records.drain(..) {
                    let before = outputs.len();
                    task.process(record.into(), 0, &mut outputs)
                        .map_err(|error| (step.name.clone(), error.to_string()))?;
                    tally += Tally { read: 1, filtered: usize::from(outputs.len() == before), ..Tally::default() };
                }
                tallies.extend((tally.read > 0).then_some(Tally { written: outputs.len(), ..tally }));
                records = outputs.into_iter().map(|output| output.record).collect();
                Ok(())
            });

            let mut outputs = Vec::new();
            let (outcome, passage) = (fused.process(record.into(), 0, &mut outputs), fused.take_passage());
            match expected {
                Ok(()) => {
                    assert!(
                        outcome.is_ok() && outputs.iter().map(|it| &it.record).eq(&records),
                        "{steps:?}: {outputs:?}"
                    );
                    assert!(passage.steps.iter().eq(tallies.iter().take(steps.len() - 1)), "{steps:?}: {passage:?}");
                    written += records.len();
                }
                Err((step, reason)) => {
                    let named = if step == steps[steps.len() - 1].name { reason } else { format!("{step}: {reason}") };
                    assert_eq!((outcome.unwrap_err().to_string(), outputs.len()), (named, 0));
                    rejected += 1;
                }
            }
        }
    }
    assert!(written > 300 && rejected > 100, "{written} and {rejected}");
}

#[test]
fn a_fault_in_the_options_of_a_step_has_the_steps_name() {
    let refusal = |step: Step, variables: &[_]| stage_of(&listed(&[step, STEPS[0]]), variables).err().unwrap();
    assert!(refusal(("filter", &[("expression", "payload +")]), &[]).contains("s.0: --expression"));
    assert!(refusal(STEPS[1], &[]).contains("s.0: --expression: LEAST is not set"));
    assert!(refusal(("router", &[]), &[]).contains("not a step that can be fused"));
    assert!(refusal(STEPS[0], &[("LEAT_KEY_EXPRESSION", "payload.n")]).contains("deployer.0.fuse=false"));
}
