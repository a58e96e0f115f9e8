use std::sync::LazyLock;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec};

/// Registered once, as several sources can share a process.
static FAMILIES: LazyLock<prometheus::Result<(IntCounterVec, HistogramVec)>> = LazyLock::new(|| {
    let responses = prometheus::register_int_counter_vec!(
        "leat_http_responses_total",
        "Responses, by status.",
        &["app", "status"]
    )?;
    let seconds = prometheus::register_histogram_vec!(
        "leat_http_response_seconds",
        "The time from a request's headers to its response.",
        &["app"],
        vec![0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0]
    )?;
    Ok((responses, seconds))
});

pub struct Metrics {
    app: String,
    responses: &'static IntCounterVec,
    /// Looked up once, as nearly every request ends here.
    accepted: IntCounter,
    seconds: Histogram,
}

impl Metrics {
    pub fn of(app: &str) -> Result<Self, String> {
        let (responses, seconds) = FAMILIES.as_ref().map_err(|error| format!("cannot register metrics: {error}"))?;
        Ok(Self {
            app: app.to_owned(),
            responses,
            accepted: responses.with_label_values(&[app, StatusCode::ACCEPTED.as_str()]),
            seconds: seconds.with_label_values(&[app]),
        })
    }

    pub fn count(&self, status: StatusCode, elapsed: Duration) {
        match status {
            StatusCode::ACCEPTED => self.accepted.inc(),
            _ => self.responses.with_label_values(&[self.app.as_str(), status.as_str()]).inc(),
        }
        self.seconds.observe(elapsed.as_secs_f64());
    }
}
