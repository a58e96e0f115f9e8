//! Gives what a process has done with a record to the fused step that has done it. Nothing here reaches Kafka.

use leat_core::reason_of_step;
use leat_runtime::fused::End;

use super::{Outcome, Step};

/// `steps` are those that the app has now. `noted` are those that it had when it took the record, and where that ended.
pub fn attribute(step: &mut Step, steps: &[String], noted: Option<&(Vec<String>, End)>) {
    let (steps, end) = noted.map_or((steps, None), |(steps, end)| (steps, Some(*end)));
    if steps.is_empty() {
        return;
    }
    if let Some(index) = find_step(&mut step.outcome, steps, end) {
        step.passed = steps.iter().take(index).cloned().collect();
        step.app = steps.get(index).unwrap_or(&step.app).clone();
    }
    step.text = step.outcome.text(step.next.len());
}

/// Corrects the outcome, and returns whose it is: the step's with this index or, after the last, the app's.
fn find_step(outcome: &mut Outcome, steps: &[String], noted: Option<End>) -> Option<usize> {
    match (&mut *outcome, noted) {
        (Outcome::Waiting { .. }, _) => return Some(0),
        (Outcome::NotRead, _) => return None,
        (Outcome::DeadLetter { reason: Some(reason), .. }, _) => {
            let own = |(index, name): (usize, &String)| Some((index, reason_of_step(reason, name)?.to_owned()));
            let Some((index, words)) = steps.iter().enumerate().find_map(own) else {
                return noted.map(|_| steps.len());
            };
            *reason = words;
            return Some(index);
        }
        (Outcome::DeadLetter { .. }, _) => {}
        (Outcome::InState, Some(Some(index))) if index == steps.len() => {}
        (_, Some(Some(_))) => *outcome = Outcome::Filtered,
        (Outcome::Taken, Some(None)) => *outcome = Outcome::Written,
        (Outcome::Taken | Outcome::Filtered | Outcome::InState, None) => {
            let reason = format!("has not noted whether {} passed it on; a note takes a second", steps.join(" and "));
            *outcome = Outcome::Unknown { reason };
        }
        _ => {}
    }
    noted.map(|end| end.unwrap_or(steps.len()))
}
