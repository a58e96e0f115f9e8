//! Listing the dead letters of an app, and replaying or discarding them.

use std::collections::HashSet;

use axum::response::{IntoResponse, Response};
use leat_kafka::Connection;
use leat_kafka::tools::dlq::{DeadLetters, Selection, Settlement};
use leat_kafka::tools::dlq_index::DeadLetterIndex;
use leat_runtime::record_line::RecordLine;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::{ApiCall, LINES, ok};
use super::inspect::labelled;
use crate::error::{Error, Result};
use crate::release::ReleasedApp;
use crate::samples::LONGEST_VALUE;
use crate::{Server, lock};

const MOST_LISTED: usize = 1000;
const PAGE_SIZE: usize = 50;
const SELECTORS: [&str; 6] = ["since", "until", "reason", "limit", "beforeReset", "outOfOrder"];

/// Record lines, oldest first within each partition.
pub fn list(server: &Server, call: &ApiCall) -> Result<Response> {
    let ((app, connection), mut selection) = (app_of(server, call)?, selection(call)?);
    selection.limit = Some(selection.limit.unwrap_or(MOST_LISTED).min(MOST_LISTED));
    let (mut lines, viewer) = (String::new(), connection.viewer());
    DeadLetters::of(&connection, app.group())?.list(&selection, |waiting| {
        lines += &format!("{}\n", waiting.line(Some(&viewer), LONGEST_VALUE));
        Ok(())
    })?;
    Ok((LINES, lines).into_response())
}

/// Newest first, from the server's index.
pub fn page(server: &Server, call: &ApiCall) -> Result<Response> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        letters: Vec<RecordLine>,
        /// The `after` of the next page, if there is one.
        next: Option<String>,
        /// How many matching letters come before this page, how many match, and how many there are.
        skipped: usize,
        matching: usize,
        waiting: usize,
        is_complete: bool,
    }
    let (reason, after) = (call.given("reason").unwrap_or_default(), call.parse_given("after")?);
    let viewer = app_of(server, call)?.1.viewer();
    with_index(server, call, |letters, index| {
        let (rest, matching) = (Vec::from_iter(index.matching(reason, after)), index.matching(reason, None).count());
        let shown = &rest[..rest.len().min(PAGE_SIZE)];
        ok(Page {
            letters: index.fetch(letters, shown, |waiting| waiting.line(Some(&viewer), LONGEST_VALUE))?,
            next: shown.last().filter(|_| rest.len() > shown.len()).map(|last| last.cursor()),
            skipped: matching - rest.len(),
            matching,
            waiting: index.count(),
            is_complete: index.is_complete(),
        })
    })
}

/// The ids of the letters on all pages, so that a client can select them.
pub fn ids(server: &Server, call: &ApiCall) -> Result<Response> {
    with_index(server, call, |_, index| {
        let matching = index.matching(call.given("reason").unwrap_or_default(), None);
        ok(Vec::from_iter(matching.map(|it| json!({"letter": it.id(), "before_reset": it.is_before_reset}))))
    })
}

pub fn settle(server: &Server, call: &ApiCall) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Chosen {
        letters: HashSet<String>,
    }
    let settlement = match call.text("settlement")? {
        "replay" => Settlement::Replay,
        "discard" => Settlement::Discard,
        _ => return Err(Error::unknown("dead letters can be given a `replay` or a `discard`")),
    };
    // To pass over a selector that is mistyped would be to select every letter.
    call.refuse_others(&SELECTORS)?;
    let shape = |error: Error| Error::invalid(format!(r#"{}; give {{"letters": [ID, …]}}, or none"#, error.message));
    let ids = call.has_body().then(|| call.json::<Chosen>()).transpose().map_err(shape)?.map(|chosen| chosen.letters);
    let ((app, connection), selection) = (app_of(server, call)?, Selection { ids, ..selection(call)? });

    let turn = lock(&server.settling).entry(app.group().to_owned()).or_default().clone();
    let (_turn, mut count) = (lock(&turn), 0);
    let left = DeadLetters::of(&connection, app.group())?.settle(&selection, settlement, |_| count += 1)?;
    ok(json!({
        "count": count,
        "left": left.count(),
        "leftBeforeReset": left.before_reset,
        "leftSuperseded": left.superseded,
        "advice": left.advice(),
        "adviceOnExpired": left.advice_on_expired(),
        "adviceOnValues": left.advice_on_values(),
    }))
}

fn with_index(
    server: &Server,
    call: &ApiCall,
    answer: impl FnOnce(&DeadLetters, &DeadLetterIndex) -> Result<Response>,
) -> Result<Response> {
    let (app, connection) = app_of(server, call)?;
    let (letters, index) =
        (DeadLetters::of(&connection, app.group())?, server.gauges.dead_letter_index(&connection, &app)?);
    let mut index = lock(&index);
    index.refresh_with(&letters)?;
    answer(&letters, &index)
}

fn selection(call: &ApiCall) -> Result<Selection> {
    Ok(Selection {
        ids: None,
        since: call.parse_given("since")?,
        until: call.parse_given("until")?,
        reason: call.given("reason").map(str::to_owned),
        limit: call.parse_given("limit")?,
        before_reset: call.flag("beforeReset")?,
        superseded: false,
        out_of_order: call.flag("outOfOrder")?,
    })
}

fn app_of(server: &Server, call: &ApiCall) -> Result<(ReleasedApp, Connection)> {
    let app = labelled(server, call)?;
    if !app.has_dead_letters() {
        return Err(Error::invalid(format!(
            "{} is a source with no position or an outside app, and has no dead letters",
            app.name()
        )));
    }
    let connection = server.platform.connection(&app)?;
    Ok((app, connection))
}
