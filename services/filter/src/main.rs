leat_sdk::main!(leat_steps::FILTER);
