use leat_stateful::{AGGREGATE, DEDUPE, JOIN, TABLE};

fn main() -> std::process::ExitCode {
    leat_kafka::main_of_several(&[&AGGREGATE, &DEDUPE, &JOIN, &TABLE])
}
