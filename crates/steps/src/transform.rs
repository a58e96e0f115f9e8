use std::sync::Arc;

use leat_core::app::{App, AppSpec, Context, Image, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError};
use leat_expr::{Edit, Expression};

const EXPRESSION: OptionSpec =
    OptionSpec::new("expression", Kind::Expression, "The new payload. Null drops the record.").default("payload");
const SET: OptionSpec = OptionSpec::new(
    "set",
    Kind::Expression,
    "A map of the fields to add or replace, such as `{at: #now(), 'customer.email': null}`. The others stay.",
);
const REMOVE: OptionSpec =
    OptionSpec::new("remove", Kind::List, "The fields to take out, such as `token,customer.phone,lines[*].cost`.");
const RENAME: OptionSpec =
    OptionSpec::new("rename", Kind::List, "The fields to rename or move, each as `FROM:TO`. Both are whole paths.");

pub static TRANSFORM: AppSpec = AppSpec {
    prefixes: &["spel.function.", "transformer.", "transform."],
    options: &[EXPRESSION, SET, REMOVE, RENAME],
    image: Image::Own("leat-transform"),
    ..AppSpec::new(
        "transform",
        Role::Processor,
        "Replaces each payload with the value of an expression, or sets, removes and renames its fields.",
        build,
    )
};

fn build(options: &Options) -> Result<App, OptionError> {
    let mut edit = Edit::default();
    if let Some(values) = options.get(&SET)? {
        edit.set(values).map_err(|error| SET.error(error))?;
    }
    edit.remove(options.given(REMOVE.name).unwrap_or_default()).map_err(|error| REMOVE.error(error))?;
    edit.rename(options.given(RENAME.name).unwrap_or_default()).map_err(|error| RENAME.error(error))?;
    match options.given(EXPRESSION.name) {
        _ if edit.is_empty() => Ok(App::processor(Transform::Whole(options.require(&EXPRESSION)?))),
        None => Ok(App::processor(Transform::Fields(edit.into()))),
        Some(_) => {
            Err(EXPRESSION
                .error("it replaces the whole payload, so give --set, --remove and --rename a step of their own"))
        }
    }
}

#[derive(Clone)]
enum Transform {
    Whole(Expression),
    Fields(Arc<Edit>),
}

impl Processor for Transform {
    fn unchanged(&self) -> Unchanged {
        match self {
            Self::Whole(new) => Unchanged { payload: new.is_payload(), fields: new.copied_fields(), ..Unchanged::KEY },
            Self::Fields(edit) => edit.unchanged(),
        }
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let transformed = match self {
            _ if message.is_tombstone() => Some(message),
            Self::Whole(new) => new.evaluate(&message)?.into_payload_of(&message)?,
            Self::Fields(edit) => Some(edit.apply(message)?),
        };
        transformed.into_iter().for_each(|transformed| context.emit(transformed));
        Ok(())
    }
}
