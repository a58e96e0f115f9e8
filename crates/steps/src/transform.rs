use leat_core::app::{App, AppSpec, Context, Image, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionSpec};
use leat_core::{Message, RecordError};
use leat_expr::Expression;

const EXPRESSION: OptionSpec =
    OptionSpec::new("expression", Kind::Expression, "The new payload. Null drops the record.").default("payload");

pub static TRANSFORM: AppSpec = AppSpec {
    prefixes: &["spel.function.", "transformer.", "transform."],
    options: &[EXPRESSION],
    image: Image::Own("leat-transform"),
    ..AppSpec::new("transform", Role::Processor, "Replaces each payload with the value of an expression.", |options| {
        Ok(App::processor(Transform(options.require(&EXPRESSION)?)))
    })
};

#[derive(Clone)]
struct Transform(Expression);

impl Processor for Transform {
    fn unchanged(&self) -> Unchanged {
        Unchanged { key: true, payload: self.0.is_payload(), fields: self.0.copied_fields() }
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        if message.is_tombstone() {
            context.emit(message);
        } else if let Some(transformed) = self.0.evaluate(&message)?.into_payload_of(&message)? {
            context.emit(transformed);
        }
        Ok(())
    }
}
