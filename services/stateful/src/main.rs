use leat_stateful::{AGGREGATE, JOIN, TABLE};

fn main() -> std::process::ExitCode {
    leat_kafka::main_of_several(&[&AGGREGATE, &JOIN, &TABLE])
}
