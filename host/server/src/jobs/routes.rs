//! `/v1/jobs`.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, Uri};
use howdah_runtime::{Error, ErrorKind, Pipeline};
use rusqlite::OptionalExtension;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::Admitted;
use super::results::{Outcome, Report};
use crate::http::{Answer, Caller, Refusal, Status, code_of, query};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct JobRequest {
    /// A pipeline as an object, as text in TOML or JSON, or by its name in the configuration.
    #[schema(value_type = Value)]
    pipeline: Box<RawValue>,
    /// Values for the pipeline's parameters.
    #[serde(default)]
    #[schema(value_type = Object)]
    params: Map<String, Value>,
    /// Checks and previews, and changes nothing.
    #[serde(default)]
    validate: bool,
    /// Answers `submitted` at once, instead of waiting for the job's end.
    #[serde(default, rename = "async")]
    is_async: bool,
    /// One of the tenant's pipelines or webhooks, which is told how the job ended.
    callback: Option<String>,
}

/// Runs a pipeline.
#[utoipa::path(post, path = "/v1/jobs", request_body = JobRequest, responses(
    (status = 200, description = "The job succeeded", body = Report),
    (status = 202, description = "The job is submitted", body = Report),
    (status = "default", description = "The request was refused; or the job failed, and the answer is its report", body = Refusal),
))]
pub(crate) async fn submit(caller: Caller, body: Body) -> Answer<(StatusCode, Json<Report>)> {
    let JobRequest { pipeline, params, validate, is_async, callback } = caller.json(body).await?;
    caller.check_callback(callback.as_deref())?;
    let pipeline = match serde_json::from_str::<String>(pipeline.get()) {
        Ok(name) if !name.contains(['=', '{']) => caller.tenant.pipeline(&name)?,
        Ok(text) => Pipeline::parse("the pipeline", &text)?,
        Err(_) => Pipeline::parse("the pipeline", pipeline.get())?,
    };
    let job =
        params.into_iter().fold(caller.job(pipeline), |job, (name, value)| job.param(&name, value));
    let must_be_known = is_async || callback.is_some();
    let admitted = Admitted::new(&caller, job.validate(validate), callback).await?;
    let (id, results, cancel) =
        (admitted.id.clone(), admitted.results.clone(), admitted.live.cancel.clone());
    let recorded = if must_be_known {
        Some(caller.app.database.commit(admitted.row()))
    } else {
        caller.app.database.note(admitted.row());
        None
    };
    let (running, cancel_if_abandoned) = (admitted.start(results.clone()), cancel.drop_guard());
    futures::future::OptionFuture::from(recorded).await.transpose()?;
    if is_async {
        cancel_if_abandoned.disarm();
        let outcome = Outcome::so_far(Status::Submitted, Default::default());
        return Ok((StatusCode::ACCEPTED, Json(Report::new(&id, outcome, 0, []))));
    }
    let outcome = running.await.map_err(|panic| Error::new(ErrorKind::Other, panic.to_string()))?;
    let code = outcome.error().as_ref().map_or(StatusCode::OK, code_of);
    Ok((code, Json(results.report(outcome).await?)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next` of the page before.
    from: Option<u32>,
}

/// Tells how far a job is, or how it ended.
#[utoipa::path(get, path = "/v1/jobs/{id}", params(("id" = String, Path), Paging), responses(
    (status = 200, description = "The job", body = Report),
    (status = "default", description = "Refused", body = Refusal),
))]
pub(crate) async fn show(caller: Caller, Path(id): Path<String>, uri: Uri) -> Answer<Json<Report>> {
    report(&caller, id, query::<Paging>(&uri)?.from.unwrap_or(0)).await
}

/// Cancels a job, and answers once it has cleaned up.
#[utoipa::path(delete, path = "/v1/jobs/{id}", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, which has ended", body = Report),
    (status = "default", description = "Refused", body = Refusal),
))]
pub(crate) async fn cancel(caller: Caller, Path(id): Path<String>) -> Answer<Json<Report>> {
    if let Some(live) = caller.app.jobs.find(&caller, &id) {
        live.cancel.cancel();
        live.ended.cancelled().await;
    }
    report(&caller, id, 0).await
}

async fn report(caller: &Caller, id: String, from: u32) -> Answer<Json<Report>> {
    let progress =
        caller.app.jobs.find(caller, &id).map(|live| live.progress.report()).unwrap_or_default();
    let tenant = caller.tenant.name.clone();
    let report = caller.app.database.read(move |database| {
        let mut select =
            database.prepare_cached("SELECT outcome FROM jobs WHERE id = ? AND tenant = ?")?;
        let found =
            select.query_row([&id, &tenant], |row| row.get::<_, Option<String>>(0)).optional()?;
        let outcome = |text: Option<String>| {
            text.and_then(|text| serde_json::from_str(&text).ok())
                .unwrap_or_else(|| Outcome::so_far(Status::Running, progress))
        };
        found.map(|text| Report::read(database, &id, outcome(text), from)).transpose()
    });
    report.await?.map(Json).ok_or_else(|| Refusal::unknown("the job"))
}
