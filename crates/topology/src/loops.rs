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
    let next_apps = |app: usize| {
        let readers_of = |topic| readers.get(topic).into_iter().flatten().map(move |&reader| (topic, reader));
        plan.apps[app].all_outputs().flat_map(readers_of)
    };
    let mut visits = vec![Visit::NotYet; plan.apps.len()];
    for start in 0..plan.apps.len() {
        // Each app on the path, with the topic by which the path leaves it, and the ways that are left to try.
        let mut path = Vec::new();
        if visits[start] == Visit::NotYet {
            path.push((start, "", next_apps(start)));
        }
        while let Some((app, leaves_by, remaining)) = path.last_mut() {
            let app = *app;
            visits[app] = Visit::OnPath;
            let Some((topic, next)) = remaining.next() else {
                visits[app] = Visit::Done;
                path.pop();
                continue;
            };
            *leaves_by = topic;
            match visits[next] {
                Visit::NotYet => path.push((next, "", next_apps(next))),
                Visit::OnPath => {
                    let round = path.iter().skip_while(|(app, ..)| *app != next);
                    let steps: String =
                        round.map(|(app, topic, _)| format!(" > {} > :{topic}", plan.apps[*app].name())).collect();
                    report.error(&plan.apps[app].name(), format!("records would go round in a loop: :{topic}{steps}"));
                }
                Visit::Done => {}
            }
        }
    }
}
