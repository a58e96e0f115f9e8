leat_sdk::main!(leat_log_sink::SPEC);
