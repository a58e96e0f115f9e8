//! Keeps what each account has spent, and rejects a payment that would take it over its limit.

use leat_sdk::{
    App, AppSpec, BY, Context, KeyValueStore, Kind, Message, MessageExt, OptionError, OptionSpec, Options, Processor,
    RecordError, Rejection, Role, STATE_DIR, STATE_MEMORY,
};
use serde::{Deserialize, Serialize};

const LIMIT: OptionSpec = OptionSpec::new("limit", Kind::Number, "What an account may spend, in cents.").required();

static BUDGET: AppSpec = AppSpec {
    options: &[LIMIT, BY, STATE_DIR, STATE_MEMORY],
    is_stateful: true,
    ..AppSpec::new("budget", Role::Processor, "Adds up each account's payments, up to a limit.", build)
};

leat_sdk::main!(BUDGET);

fn build(options: &Options) -> Result<App, OptionError> {
    leat_sdk::stateful(options, Budget { limit: options.require(&LIMIT)? })
}

const SPENT: KeyValueStore<u64> = KeyValueStore::new("spent");

#[derive(Deserialize, Serialize)]
struct Payment {
    account: String,
    cents: u64,
    #[serde(skip_deserializing)]
    spent: u64,
}

#[derive(Clone)]
struct Budget {
    limit: u64,
}

impl Processor for Budget {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let (key, payment) = (message.key()?, message.json::<Payment>()?);
        let spent = SPENT.get(context, &key).unwrap_or(0).saturating_add(payment.cents);
        if spent > self.limit {
            return Err(Rejection::new("the payment is over the account's limit").into());
        }
        SPENT.put(context, &key, &spent)?;
        message.set_json(&Payment { spent, ..payment })?;
        context.emit(message);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use leat_sdk::{Record, TestDriver};

    #[test]
    fn what_was_spent_lasts_through_a_restart() -> Result<(), Box<dyn std::error::Error>> {
        let mut driver = TestDriver::new(&super::BUDGET, &["--limit=100", "--by=payload.account"])?;
        let payment = Record::of(r#"{"account":"a","cents":60}"#);
        let written = driver.pipe(payment.clone())?;
        assert_eq!(written[0].value, Some(r#"{"account":"a","cents":60,"spent":60}"#.into()));
        driver.restart()?;
        assert!(driver.pipe(payment).is_err());
        Ok(())
    }
}
