use std::time::Duration;

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Passes connections on to a server, and can cut them.
pub struct Relay {
    cuts: watch::Sender<()>,
    blanked: watch::Sender<Vec<TopicId>>,
    stalls: watch::Sender<()>,
    allowance: watch::Sender<Option<u64>>,
}

type TopicId = [u8; 16];

impl Relay {
    /// So long before a cut, requests still arrive while their answers are lost: the case that clients get wrong.
    const DEAF: Duration = Duration::from_millis(300);

    pub fn start(port: u16, server: &str) -> Self {
        let (cuts, server) = (watch::Sender::new(()), server.to_owned());
        let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (mut cut, (blanked, ids)) = (cuts.subscribe(), watch::channel(Vec::new()));
        let (stalls, mut stall) = watch::channel(());
        let (allowance, allowed) = watch::channel(None);
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                cut.mark_unchanged();
                stall.mark_unchanged();
                let ids = ids.borrow().clone();
                tokio::spawn(relay(client, server.clone(), cut.clone(), stall.clone(), allowed.clone(), ids));
            }
        };
        std::thread::spawn(|| crate::block_on(serve));
        Self { cuts, blanked, stalls, allowance }
    }

    /// On later connections, Kafka's answers have the all-zero id in place of each of these.
    pub fn blank(&self, ids: Vec<TopicId>) {
        self.blanked.send_replace(ids);
    }

    /// From now on, the connections that are open lose each of Kafka's Fetch and JoinGroup requests. Others get through.
    pub fn stall(&self) {
        self.stalls.send_replace(());
    }

    /// Each later connection gets this many bytes from the server, and the rest only when this is called with `None`.
    pub fn hold_back_after(&self, bytes: Option<u64>) {
        self.allowance.send_replace(bytes);
    }

    pub fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn relay(
    mut client: TcpStream,
    server: String,
    mut cut: watch::Receiver<()>,
    stall: watch::Receiver<()>,
    mut allowed: watch::Receiver<Option<u64>>,
    blanked: Vec<TopicId>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let downstream = async {
        let allowance = *allowed.borrow();
        if let Some(bytes) = allowance {
            let _ = io::copy(&mut (&mut answers).take(bytes), &mut to_client).await;
            let _ = allowed.wait_for(Option::is_none).await;
        }
        tokio::select! {
            _ = pass_on(&mut answers, &mut to_client, &blanked) => {}
            _ = cut.changed() => tokio::time::sleep(Relay::DEAF).await,
        }
    };
    tokio::select! {
        _ = pass_on_requests(&mut requests, &mut to_server, &stall) => {}
        () = downstream => {}
    }
    to_client.shutdown().await
}

async fn pass_on_requests(
    requests: &mut (impl AsyncRead + Unpin),
    server: &mut (impl AsyncWrite + Unpin),
    stall: &watch::Receiver<()>,
) -> io::Result<()> {
    const FETCH: u8 = 1;
    const JOIN_GROUP: u8 = 11;
    let mut buffer = vec![0; 64 << 10];
    while let size @ 1.. = requests.read(&mut buffer).await? {
        // On loopback a small request comes in one piece: its size, and then the number of its kind.
        let is_lost =
            matches!(buffer[..size], [0, 0, _, _, 0, FETCH | JOIN_GROUP, ..]) && stall.has_changed().unwrap_or(false);
        if !is_lost {
            server.write_all(&buffer[..size]).await?;
        }
    }
    Ok(())
}

async fn pass_on(
    answers: &mut (impl AsyncRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
    blanked: &[TopicId],
) -> io::Result<()> {
    if blanked.is_empty() {
        return io::copy(answers, client).await.map(drop);
    }
    loop {
        let size = answers.read_u32().await?;
        let mut answer = vec![0; size as usize];
        answers.read_exact(&mut answer).await?;
        while let Some(at) = answer.windows(16).position(|bytes| blanked.iter().any(|id| id == bytes)) {
            answer[at..at + 16].fill(0);
        }
        client.write_all(&[&size.to_be_bytes(), &answer[..]].concat()).await?;
    }
}
