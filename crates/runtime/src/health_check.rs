//! `--health-check`, for an image that has no shell and no HTTP client.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use leat_core::app::AppSpec;
use leat_topology::Report;

use crate::options::{self, Placeholders, common};

pub const FLAG: &str = "--health-check";
const TIMEOUT: Duration = Duration::from_secs(2);

/// Asks the app that has these options whether it is ready. The error says why not.
pub fn ask(spec: &AppSpec, words: Vec<String>) -> Result<(), String> {
    let flags = options::flags(words.into_iter().filter(|word| word != FLAG))?;
    let environment = options::environment();
    let arguments = options::gather(spec, &flags, &environment, "", &mut Report::default());
    let (options, _) = Placeholders::resolve(&arguments, &environment);
    let port = options.get::<u16>(&common::ADMIN_PORT).map_err(|error| error.to_string())?.filter(|&port| port != 0);
    let port = port.ok_or("the health check needs the app's --admin-port, here or as LEAT_ADMIN_PORT")?;
    let host = match options.require(&common::HOST).map_err(|error| error.to_string())? {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    let address = SocketAddr::new(host, port);
    let response = get_readiness(address).map_err(|error| format!("no answer from {address}: {error}"))?;
    match (response.split(' ').nth(1), response.split_once("\r\n\r\n")) {
        (Some("200"), _) => Ok(()),
        (Some("503"), Some((_, reason))) => Err(format!("not ready: {}", reason.trim_end())),
        _ => Err(format!("{address} is not an app's admin port")),
    }
}

fn get_readiness(address: SocketAddr) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(b"GET /health/ready HTTP/1.0\r\n\r\n")?;
    io::read_to_string(stream.take(64 * 1024))
}
