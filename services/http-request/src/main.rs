fn main() -> std::process::ExitCode {
    leat_kafka::main(&leat_http_request::SPEC)
}
