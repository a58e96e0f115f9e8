fn main() -> std::process::ExitCode {
    leat_kafka::main(&leat_http_ingest::HTTP_INGEST)
}
