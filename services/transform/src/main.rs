fn main() -> std::process::ExitCode {
    leat_kafka::main(&leat_steps::TRANSFORM)
}
