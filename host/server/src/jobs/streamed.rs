//! `/v1/pipelines/{name}`: the request streams in, and the output streams back.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use howdah_runtime::{Error, ErrorKind, Header, Output, Result, Source};
use tokio::sync::mpsc;

use super::Admitted;
use crate::http::{Answer, Caller, Refusal, code_of, query};

/// Output is held back this far, so that a short job's status code can tell how it ended.
const HELD_BYTES: usize = 1 << 20;
const HELD_TIME: Duration = Duration::from_millis(250);

/// Whether it is part of a message's body, and the bytes.
type Piece = (bool, Bytes);

/// Bytes that were sent cannot be taken back, so a body that fails spoils the whole reply,
/// whatever its step's `on-error` says.
type Spoilt = Arc<OnceLock<Error>>;

struct Pieces(mpsc::Sender<Piece>, Spoilt);

impl Pieces {
    async fn send(&self, piece: Piece) -> Result<()> {
        self.0.send(piece).await.map_err(|_| Error::new(ErrorKind::Cancelled, "the client hung up"))
    }
}

#[async_trait]
impl Output for Pieces {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        let Some(mut body) = body else {
            return self
                .send((false, format!("{}\n", serde_json::Value::Object(header)).into()))
                .await;
        };
        let spoil = |error: &Error| drop(self.1.set(error.clone()));
        while let Some(chunk) = body.next_chunk().await.inspect_err(spoil)? {
            self.send((true, chunk)).await?;
        }
        Ok(())
    }
}

/// Runs one of the tenant's pipelines on the request's body. The query sets its parameters.
#[utoipa::path(post, path = "/v1/pipelines/{name}", params(("name" = String, Path)),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses(
        (status = 200, description = "Each message's body or, if it has none, its header as a line of JSON. If the job fails later, the reply breaks off",
            headers(("Howdah-Job" = String, description = "The job's id"))),
        (status = "default", description = "The request was refused; or the job failed, and the answer is its report", body = Refusal),
))]
pub(crate) async fn run(
    caller: Caller,
    Path(name): Path<String>,
    uri: Uri,
    body: Body,
) -> Answer<Response> {
    let job = caller.job(caller.tenant.pipeline(&name)?).input(caller.source(body));
    let job = query::<Vec<(String, String)>>(&uri)?
        .into_iter()
        .fold(job, |job, (name, value)| job.param(&name, value));
    let admitted = Admitted::new(&caller, job, None).await?;
    caller.app.database.note(admitted.row());
    let (id, results) = (admitted.id.clone(), admitted.results.clone());
    let (cancel_if_abandoned, (sender, mut pieces)) =
        (admitted.live.cancel.clone().drop_guard(), mpsc::channel(4));
    let spoilt = Spoilt::default();
    let running = admitted.start(Pieces(sender, spoilt.clone()));
    let mut ending = Box::pin(async move {
        let outcome =
            running.await.map_err(|panic| Error::new(ErrorKind::Other, panic.to_string()))?;
        drop(cancel_if_abandoned);
        Ok::<_, Error>((outcome.error().or(spoilt.get().cloned()), outcome))
    });

    let mut held: Vec<Piece> = pieces.recv().await.into_iter().collect();
    let holding = async {
        let mut bytes = 0;
        while bytes < HELD_BYTES {
            let Some(piece) = pieces.recv().await else { return true };
            bytes += piece.1.len();
            held.push(piece);
        }
        false
    };
    let has_ended = tokio::time::timeout(HELD_TIME, holding).await.unwrap_or(false);
    let is_bytes = held.iter().any(|(is_body, _)| *is_body);
    let content_type = if is_bytes { "application/octet-stream" } else { "application/jsonl" };
    let (job_id, held) = ([("howdah-job", id)], held.into_iter().map(|(_, bytes)| bytes));
    let body = if has_ended {
        match ending.as_mut().await? {
            (None, _) => Body::from(held.collect::<Vec<_>>().concat()),
            (Some(error), outcome) => {
                return Ok(
                    (code_of(&error), job_id, Json(results.report(outcome).await?)).into_response()
                );
            }
        }
    } else {
        let rest =
            stream::poll_fn(move |context| pieces.poll_recv(context)).map(|(_, bytes)| bytes);
        let end = stream::once(async { ending.await?.0.map_or(Ok(Bytes::new()), Err) });
        Body::from_stream(stream::iter(held).chain(rest).map(Ok).chain(end))
    };
    Ok((job_id, [(header::CONTENT_TYPE, content_type)], body).into_response())
}
