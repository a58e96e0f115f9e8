leat_sdk::main!(leat_steps::TRANSFORM);
