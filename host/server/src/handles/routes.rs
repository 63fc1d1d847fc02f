//! `/v1/handles`.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, Uri};
use howdah_runtime::{Error, ErrorKind, Header, Write, WriteReply, WriteStatus};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Kept, State};
use crate::http::{Answer, Caller, Refusal, Status, code_of, query};

impl Caller {
    fn handle(&self, id: &str) -> Answer<Arc<Kept>> {
        let kept = self.app.handles.kept.lock().get(id).cloned();
        kept.filter(|kept| kept.tenant == self.tenant.name)
            .ok_or_else(|| Refusal::unknown("the handle"))
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Opened {
    /// Its id.
    handle: String,
}

/// Opens a rolling file. Opening one with the very settings of an open one answers that.
#[utoipa::path(post, path = "/v1/handles", request_body(content = Object, description = "The settings of writer.roll"), responses(
    (status = 200, description = "The file is open", body = Opened),
    (status = "default", description = "Refused", body = Refusal),
))]
pub(crate) async fn open(caller: Caller, body: Body) -> Answer<Json<Opened>> {
    let (settings, Caller { app, tenant, site, .. }) = (caller.json::<Header>(body).await?, caller);
    let kept =
        Kept::new(uuid::Uuid::new_v4().simple().to_string(), tenant.name.clone(), settings.into());
    // A client that lost the answer has no other way to its handle, which holds the file.
    let is_same = |other: &&Arc<Kept>| {
        other.tenant == kept.tenant
            && other.settings == kept.settings
            && !other.closing.is_cancelled()
    };
    if let Some(same) = app.handles.kept.lock().values().find(is_same) {
        return Ok(Json(Opened { handle: same.id.clone() }));
    }
    // In a task of its own, so that a client that hangs up leaves no handle half made.
    let opening = app.work.clone().spawn(async move {
        let (handle, row) = (
            kept.open(&app).await?,
            (kept.id.clone(), kept.tenant.clone(), kept.settings.to_string()),
        );
        let insert = "INSERT INTO handles (id, tenant, settings) VALUES (?, ?, ?)";
        if let Err(error) =
            app.database.commit(move |database| database.execute(insert, row).map(drop)).await
        {
            handle.suspend().await;
            return Err(error);
        }
        kept.start(&app, Some(handle));
        // A reload that came before `start` has passed this handle over.
        if !Arc::ptr_eq(&site, &app.site()) {
            kept.reopen.notify_one();
        }
        Ok(Opened { handle: kept.id.clone() })
    });
    Ok(Json(opening.await.map_err(|panic| Error::new(ErrorKind::Other, panic.to_string()))??))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct WriteOptions {
    /// Answers `submitted` once the data is on the server's disk.
    #[serde(rename = "async")]
    is_async: Option<bool>,
    /// One of the tenant's pipelines or webhooks, which is told how an async write ended.
    callback: Option<String>,
    /// `binary`, `text` or `jsonl`.
    #[serde(alias = "write-as")]
    write_as: Option<String>,
    /// The character set to write in.
    encoding: Option<String>,
    /// The mode of the open file.
    permissions: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Written {
    status: Status,
    message: String,
    /// Of an async write. Its callback has the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// Of a handle that was closed: the output for its last file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    file: Option<Header>,
}

/// Adds the request's body to the file, as one message.
#[utoipa::path(post, path = "/v1/handles/{id}/write",
    params(("id" = String, Path), WriteOptions, ("Idempotency-Key" = Option<String>, Header, description = "Makes it safe to repeat an async write")),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses(
        (status = 200, description = "The message is flushed to the store", body = Written),
        (status = 202, description = "The message is on the server's disk", body = Written),
        (status = "default", description = "The message is not acknowledged", body = Refusal),
))]
pub(crate) async fn write(
    caller: Caller,
    Path(id): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Answer<(StatusCode, Json<Written>)> {
    let (kept, WriteOptions { is_async, callback, write_as, encoding, permissions }) =
        (caller.handle(&id)?, query(&uri)?);
    let key =
        headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into());
    let is_async = is_async.unwrap_or(false);
    if !is_async && (callback.is_some() || key.is_some()) {
        return Err(Error::invalid("a callback or an Idempotency-Key needs an async write")
            .fix("Add async=true.")
            .into());
    }
    caller.check_callback(callback.as_deref())?;
    let failed = |error| Refusal::new(code_of(&error), error);
    let (handle, _in_use) =
        kept.for_writing().await.map_err(failed)?.ok_or_else(|| Refusal::unknown("the handle"))?;
    let (stream, permissions) = (Some(caller.source(body)), permissions.map(Into::into));
    let write = Write {
        stream,
        write_as,
        encoding,
        permissions,
        is_async,
        callback,
        key,
        ..Write::default()
    };
    let WriteReply { status, message, id, error } = handle.write(write).await;
    let (code, status) = match (error, status) {
        (Some(error), _) => return Err(failed(error)),
        (_, WriteStatus::Submitted) => (StatusCode::ACCEPTED, Status::Submitted),
        _ => (StatusCode::OK, Status::Success),
    };
    Ok((code, Json(Written { status, message, id, file: None })))
}

/// Writes what was submitted, and gives the file its real name. If that fails, the server keeps trying.
#[utoipa::path(delete, path = "/v1/handles/{id}", params(("id" = String, Path)), responses(
    (status = 200, description = "The file is closed", body = Written),
    (status = "default", description = "Refused, or not closed yet", body = Refusal),
))]
pub(crate) async fn close(caller: Caller, Path(id): Path<String>) -> Answer<Json<Written>> {
    let kept = caller.handle(&id)?;
    let marking = caller.app.database.commit(move |database| {
        database.execute("UPDATE handles SET is_closing = 1 WHERE id = ?", [id]).map(drop)
    });
    let mut states = kept.state.subscribe();
    let is_broken = matches!(*states.borrow_and_update(), State::Broken(_));
    kept.closing.cancel();
    if is_broken {
        kept.reopen.notify_one();
    }
    marking.await?;
    while !matches!(*states.borrow(), State::Closed) && states.changed().await.is_ok() {
        if let State::Broken(error) = states.borrow_and_update().clone() {
            return Err(Refusal::new(code_of(&error), error));
        }
    }
    let file = kept.last_file.lock().clone();
    Ok(Json(Written { status: Status::Success, message: "closed".into(), id: None, file }))
}
