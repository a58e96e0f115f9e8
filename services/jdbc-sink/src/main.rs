fn main() -> std::process::ExitCode {
    leat_kafka::main(&leat_jdbc_sink::SPEC)
}
