use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, Rejection, now_ms};
use leat_expr::Expression;

use crate::error::Error;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as payload.name.toUpperCase()
    #[arg(allow_hyphen_values = true)]
    expression: String,
    #[arg(long, default_value = "", allow_hyphen_values = true, hide_default_value = true)]
    payload: String,
    /// May be given several times
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Arguments {
    pub fn run(self) -> Result<(), Error> {
        let expression = Expression::parse(&self.expression).map_err(|error| Error::Usage(error.to_string()))?;
        let mut record =
            Record { key: self.key.map(Into::into), timestamp: Some(now_ms()), ..Record::of(self.payload) };
        let headers: Vec<_> =
            self.header.iter().map(|(name, value)| (name.as_str(), HeaderValue::text(value))).collect();
        wire::set(&mut record.headers, &headers);
        match transform(&expression, &record.into()).map_err(|rejection| rejection.reason)? {
            Some(emitted) => output::write(&[emitted.record.value.as_deref().unwrap_or_default(), b"\n"].concat())?,
            None => eprintln!("the result is null, so `transform` would emit nothing"),
        }
        Ok(())
    }
}

fn transform(expression: &Expression, message: &Message) -> Result<Option<Message>, Rejection> {
    Ok(expression.evaluate(message)?.into_payload_of(message)?)
}
