//! One QuickJS runtime, with the script compiled in it.

use leat_core::Message;
use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Error, Function, Module, Object, Runtime, Value};

use crate::source::{Source, ValueFrom};
use crate::{Limits, clock, record};

/// The threads that call a script have 2 MiB.
pub const STACK_BYTES: usize = 1 << 20;
const FILE: &str = "script";

pub struct Engine {
    context: Context,
    limits: Limits,
}

pub enum Failure {
    Thrown(String),
    OutOfMemory,
    /// The script was stopped in the middle, so the engine is not used again.
    Abandoned(String),
}

impl Engine {
    pub fn new(source: &Source, variables: &str, limits: Limits) -> Result<Self, String> {
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_max_stack_size(STACK_BYTES);
        let context = Context::full(&runtime).map_err(|error| error.to_string())?;
        context.with(|ctx| prepare(&ctx, source, variables).map_err(|error| describe_fault(&ctx, &error)))?;
        runtime.set_memory_limit(limits.memory);
        runtime.set_interrupt_handler(Some(Box::new(move || clock::has_passed(limits.time))));
        Ok(Self { context, limits })
    }

    pub fn run(&self, source: &Source, message: &Message) -> Result<Vec<Message>, Failure> {
        clock::start();
        let outcome = self.context.with(|ctx| {
            let outputs = record::arguments(&ctx, source, message).and_then(|arguments| {
                ctx.userdata::<Function>().map(|run| run.clone()).ok_or(Error::Unknown)?.call(arguments)
            });
            let outputs = outputs.and_then(|outputs| record::outputs(&ctx, &outputs, message, self.limits.memory));
            outputs.map_err(|error| self.failure(&ctx, &error, source.value))
        });
        match outcome {
            _ if self.context.runtime().is_job_pending() => {
                Err(Failure::Abandoned("a script has nothing to wait for, so it cannot use promises or await".into()))
            }
            outcome => outcome,
        }
    }

    fn failure(&self, ctx: &Ctx<'_>, error: &Error, value: ValueFrom) -> Failure {
        let thrown = Thrown::take(ctx, error, if value == ValueFrom::Eval { "(<input>" } else { FILE });
        let place = thrown.line.map_or("the script".to_owned(), |line| format!("line {line} of the script"));
        match (&*thrown.name, &*thrown.message) {
            _ if clock::has_passed(self.limits.time) => {
                Failure::Abandoned(format!("{place}: it has run for longer than its --timeout, {:?}", self.limits.time))
            }
            // With no memory left for an error, the engine throws null.
            ("InternalError", "out of memory") | ("", "null") => Failure::OutOfMemory,
            _ if matches!(error, Error::Allocation) => Failure::OutOfMemory,
            (record::OWN_ERROR, message) => Failure::Thrown(message.to_owned()),
            // The message may show a part of the record, which its quotes keep out of the log.
            ("" | "Error", message) => Failure::Thrown(format!("{place}: {message:?}")),
            (name, message) => Failure::Thrown(format!("{place}: {name}: {message:?}")),
        }
    }
}

fn prepare<'js>(ctx: &Ctx<'js>, source: &Source, variables: &str) -> rquickjs::Result<()> {
    let (prelude, evaluated) = Module::declare(ctx.clone(), "prelude", include_str!("prelude.js"))?.eval()?;
    evaluated.finish::<()>()?;
    let settings = Object::new(ctx.clone())?;
    settings.set("script", ctx.eval_with_options::<Function, _>(&*source.function, as_script())?)?;
    settings.set("variables", ctx.json_parse(variables)?)?;
    settings.set("emits", source.emits)?;
    settings.set("hasReturn", source.value == ValueFrom::Return)?;
    settings.set("endsInBranch", source.value == ValueFrom::Eval)?;
    settings.set("fitsDouble", Function::new(ctx.clone(), record::fits_double)?)?;
    let run: Function = prelude.get::<_, Function>("prepare")?.call((settings,))?;
    ctx.store_userdata(run).map(drop).map_err(|_| Error::Unknown)
}

pub fn as_script() -> EvalOptions {
    let mut options = EvalOptions::default();
    options.filename = Some(FILE.to_owned());
    options
}

/// For what is wrong with a script before it has seen a record.
pub fn describe_fault(ctx: &Ctx<'_>, error: &Error) -> String {
    let Thrown { message, line, .. } = Thrown::take(ctx, error, FILE);
    line.map_or(message.clone(), |line| format!("line {line}: {message}"))
}

struct Thrown {
    name: String,
    message: String,
    line: Option<u32>,
}

impl Thrown {
    /// `file` is what the frames of the script's own code start with.
    fn take(ctx: &Ctx<'_>, error: &Error, file: &str) -> Self {
        if !ctx.has_exception() {
            return Self { name: String::new(), message: error.to_string(), line: None };
        }
        let thrown = ctx.catch();
        // To read a property runs the script's code if it is a getter, and that may throw again.
        let text = |value: rquickjs::Result<Value>| match value.and_then(|value| value.get::<Coerced<String>>()) {
            Ok(Coerced(text)) => text,
            Err(_) => ctx.catch().type_name().to_owned(),
        };
        let Some(object) = thrown.as_object().filter(|_| thrown.is_error()) else {
            let json = thrown.is_object().then(|| ctx.json_stringify(&thrown).ok().flatten()).flatten();
            return Self { name: String::new(), message: text(Ok(json.map_or(thrown, Into::into))), line: None };
        };
        let [name, message, stack] = ["name", "message", "stack"].map(|property| text(object.get(property)));
        let line = stack
            .split_once(&format!("{file}:"))
            .and_then(|(_, rest)| rest.split([':', ')', '\n']).next()?.parse().ok());
        Self { name: name.chars().filter(char::is_ascii_alphanumeric).take(60).collect(), message, line }
    }
}
