//! Lists the apps of the `leat` command: the `APPS` of each library in `services/`.
//!
//! Cargo has to be told of each crate anyway. Finding the rest here makes that line the only one that a new app needs.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    println!("cargo::rerun-if-changed=services");
    let (manifest, mut crates) = (fs::read_to_string("Cargo.toml")?, Vec::new());
    for entry in fs::read_dir("services")? {
        let folder = entry?.file_name().to_string_lossy().into_owned();
        if Path::new("services").join(&folder).join("src/lib.rs").exists() {
            let line = format!(r#"leat-{folder} = {{ path = "services/{folder}" }}"#);
            if !manifest.contains(&line) {
                println!("cargo::error=add this line to the [dependencies] in Cargo.toml: {line}");
            }
            crates.push(format!("leat_{}::APPS", folder.replace('-', "_")));
        }
    }
    crates.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("services.rs"), format!("[{}]", crates.join(", ")))
}
