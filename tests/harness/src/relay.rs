use std::time::Duration;

use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Passes connections on to a server, and can cut them.
pub struct Relay {
    cuts: watch::Sender<()>,
}

impl Relay {
    /// So long before a cut, requests still arrive while their answers are lost: the case that clients get wrong.
    const DEAF: Duration = Duration::from_millis(300);

    pub fn start(port: u16, server: &str) -> Self {
        let (cuts, server) = (watch::Sender::new(()), server.to_owned());
        let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut cut = cuts.subscribe();
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                cut.mark_unchanged();
                tokio::spawn(relay(client, server.clone(), cut.clone()));
            }
        };
        std::thread::spawn(|| crate::block_on(serve));
        Self { cuts }
    }

    pub fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn relay(mut client: TcpStream, server: String, mut cut: watch::Receiver<()>) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let downstream = async {
        tokio::select! {
            _ = io::copy(&mut answers, &mut to_client) => {}
            _ = cut.changed() => tokio::time::sleep(Relay::DEAF).await,
        }
    };
    tokio::select! {
        _ = io::copy(&mut requests, &mut to_server) => {}
        () = downstream => {}
    }
    to_client.shutdown().await
}
