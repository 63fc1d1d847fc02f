//! Connections: TLS, time-outs, and letting go of them in good order.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use crate::App;

/// How long a reply gets to reach its client once its job was cancelled.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(crate) async fn accept(app: Arc<App>, socket: TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(app.site().max_connections));
    let accepting = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            match socket.accept().await {
                Ok((stream, _)) => {
                    let serving = secure(app.clone(), stream, router.clone());
                    app.work.spawn(async move { (serving.await, place) });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    app.draining.run_until_cancelled(accepting).await;
}

async fn secure(app: Arc<App>, stream: TcpStream, router: Router) {
    let (tls, patience) = {
        let site = app.site();
        (site.tls.clone(), site.idle_timeout)
    };
    // It only costs time if this is refused.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(patience));
    let stream = Box::pin(stream);
    let Some(tls) = tls else { return serve(&app, stream, router, patience).await };
    let handshake = tokio::time::timeout(patience, tls.accept(stream));
    if let Some(Ok(Ok(stream))) = app.draining.run_until_cancelled(handshake).await {
        serve(&app, stream, router, patience).await;
    }
}

async fn serve(
    app: &App,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    patience: Duration,
) {
    let mut settings = hyper::server::conn::http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(patience);
    let connection =
        settings.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    if app.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        if app.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            drop(tokio::time::timeout(LAST_WORDS, connection).await);
        }
    }
}
