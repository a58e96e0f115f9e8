use std::path::Path;
use std::sync::Arc;

use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError, Rejection};
use leat_formats::Validator;

pub const SCHEMA: OptionSpec =
    OptionSpec::new("schema", Kind::Path, "A file with a JSON Schema, or the schema itself.").required();

pub static VALIDATE: AppSpec = AppSpec {
    options: &[SCHEMA],
    passes_records_on: true,
    ..AppSpec::new("validate", Role::Processor, "Rejects the records that do not fit a JSON Schema.", build)
};

fn build(options: &Options) -> Result<App, OptionError> {
    let given = options.require::<String>(&SCHEMA)?;
    let validator = match given.trim_start().starts_with('{') {
        true => Validator::new(&given, None),
        false => Validator::read(Path::new(&given)),
    };
    Ok(App::processor(Validate(validator.map_err(|error| SCHEMA.error(error))?.into())))
}

#[derive(Clone)]
struct Validate(Arc<Validator>);

impl Processor for Validate {
    fn unchanged(&self) -> Unchanged {
        Unchanged::ALL
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        message.record.value.iter().try_for_each(|payload| self.0.check(payload)).map_err(Rejection::new)?;
        context.emit(message);
        Ok(())
    }
}
