//! Finds topics that lead back to themselves.

use crate::{Plan, Report};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

/// Walks the apps depth first, with a stack of its own since a file may chain any number of them.
pub(crate) fn report(plan: &Plan, report: &mut Report) {
    let readers = plan.readers();
    let next_apps = |app: usize| plan.apps[app].output().and_then(|topic| readers.get(topic)).into_iter().flatten();
    let mut visits = vec![Visit::NotYet; plan.apps.len()];
    for start in 0..plan.apps.len() {
        let mut path = Vec::new();
        if visits[start] == Visit::NotYet {
            path.push((start, next_apps(start)));
        }
        while let Some((app, remaining)) = path.last_mut() {
            let app = *app;
            visits[app] = Visit::OnPath;
            match remaining.next().map(|&next| (next, visits[next])) {
                Some((next, Visit::NotYet)) => path.push((next, next_apps(next))),
                Some((next, Visit::OnPath)) => {
                    let round = path
                        .iter()
                        .map(|(app, _)| &plan.apps[*app])
                        .skip(path.iter().take_while(|(app, _)| *app != next).count());
                    let steps: String =
                        round.map(|app| format!(" > {} > :{}", app.name(), app.output().unwrap_or_default())).collect();
                    let topic = plan.apps[app].output().unwrap_or_default();
                    report.error(&plan.apps[app].name(), format!("records would go round in a loop: :{topic}{steps}"));
                }
                Some((_, Visit::Done)) => {}
                None => {
                    visits[app] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
}
