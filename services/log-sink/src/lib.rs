//! The `log` app.
