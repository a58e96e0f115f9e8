fn main() -> std::process::ExitCode {
    leat_kafka::main(&leat_log_sink::SPEC)
}
