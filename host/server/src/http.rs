//! What all routes share: who calls, what they send, and how errors are answered.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use howdah_runtime::{Error, ErrorKind, JobBuilder, Pipeline, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::App;
use crate::site::{Site, Tenant};

/// How a write or a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Submitted,
    Running,
    Success,
    Failure,
}

/// A request that was not carried out.
#[derive(Serialize, ToSchema)]
pub(crate) struct Refusal {
    #[serde(skip)]
    code: StatusCode,
    /// Always `failure`.
    status: Status,
    /// The kind, such as `denied` or `limit`.
    #[schema(value_type = String)]
    error: ErrorKind,
    message: String,
    resolution: String,
}

pub(crate) type Answer<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(code: StatusCode, Error { kind, message, resolution }: Error) -> Self {
        Self { code, status: Status::Failure, error: kind, message, resolution }
    }

    /// The same for an id that does not exist and for another tenant's.
    pub fn unknown(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, Error::not_found(what).fix("Check the id, and the token."))
    }
}

/// A fault in what was asked for, found before anything ran.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Invalid | ErrorKind::Unsupported => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            _ => code_of(&error),
        };
        Self::new(code, error)
    }
}

const STALLED: &str = "the client sent nothing for too long";

/// The status of a job or a write that failed.
pub(crate) fn code_of(error: &Error) -> StatusCode {
    match error.kind {
        _ if error.message.starts_with(STALLED) => StatusCode::REQUEST_TIMEOUT,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::Limit => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::AlreadyExists | ErrorKind::Busy => StatusCode::CONFLICT,
        ErrorKind::Unavailable | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Other => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.code, Json(&self)).into_response();
        let (name, value) = match self.code {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, header::HeaderValue::from_static(value));
        response
    }
}

/// The tenant that a request's token selects, under the configuration of that moment.
pub(crate) struct Caller {
    pub app: Arc<App>,
    pub site: Arc<Site>,
    pub tenant: Arc<Tenant>,
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Answer<Self> {
        let site = app.site();
        let shown = request
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let tenant = shown
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .and_then(|(_, token)| site.tenant_of(token.trim()));
        let tenant = tenant.cloned().ok_or_else(|| {
            let error =
                Error::new(ErrorKind::Unauthenticated, "the request has no token of a tenant");
            Refusal::new(
                StatusCode::UNAUTHORIZED,
                error.fix("Send the header Authorization: Bearer TOKEN."),
            )
        })?;
        Ok(Self { app: app.clone(), site, tenant })
    }
}

impl Caller {
    pub fn job(&self, pipeline: Pipeline) -> JobBuilder {
        self.site.host.job(pipeline).tenant(Some(&self.tenant.name))
    }

    /// A request's body, whatever content type it claims.
    pub async fn json<T: DeserializeOwned>(&self, body: Body) -> Answer<T> {
        let (limit, stated) =
            (self.site.max_request, axum::body::HttpBody::size_hint(&body).lower());
        let too_large = || {
            let error =
                Error::new(ErrorKind::Limit, format!("the request is larger than {limit} bytes"));
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                error.fix("Send data to a pipeline or a handle, or raise max-request."),
            )
        };
        if stated > limit as u64 {
            return Err(too_large());
        }
        let (mut source, mut bytes) = (self.source(body), Vec::new());
        let reading = async {
            while let Some(chunk) = source.next_chunk().await? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > limit {
                    return Err(too_large());
                }
            }
            Ok(())
        };
        // In all, since such a request takes memory and none of the tenant's places for jobs.
        tokio::time::timeout(self.site.idle_timeout, reading)
            .await
            .map_err(|_| stalled(self.site.idle_timeout))??;
        serde_json::from_slice(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes)).map_err(
            |fault| {
                Error::invalid(format!("the request is not the JSON expected: {fault}"))
                    .fix("See /openapi.json.")
                    .into()
            },
        )
    }

    /// A request's body as a stream, which fails if the client stalls or hangs up.
    pub fn source(&self, body: Body) -> Source {
        let patience = self.site.idle_timeout;
        Source::new(stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
            let chunk = tokio::time::timeout(patience, chunks.next())
                .await
                .map_err(|_| stalled(patience))?;
            let chunk = chunk
                .transpose()
                .map_err(|cause| Error::invalid(format!("the request broke off: {cause}")))?;
            Ok(chunk.map(|chunk| (chunk, chunks)))
        }))
    }
}

fn stalled(patience: Duration) -> Error {
    Error::new(ErrorKind::Limit, format!("{STALLED} ({patience:?})")).fix("Send the request again.")
}

pub(crate) fn query<T: DeserializeOwned>(uri: &Uri) -> Answer<T> {
    Ok(Query::try_from_uri(uri)
        .map_err(|fault| Error::invalid(fault.body_text()).fix("See /openapi.json."))?
        .0)
}
