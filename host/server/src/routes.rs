//! The table of routes, and those that need no module of their own.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use howdah_runtime::{Error, Pipeline, Step};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{Answer, Caller, Refusal};
use crate::{App, handles, jobs};

pub(crate) fn router(app: Arc<App>) -> Router {
    let blank = OpenApi::new(Info::new("Howdah", env!("CARGO_PKG_VERSION")), Paths::new());
    let (router, mut api) = OpenApiRouter::with_openapi(blank)
        .routes(routes!(jobs::routes::submit))
        .routes(routes!(jobs::routes::show, jobs::routes::cancel))
        .routes(routes!(jobs::streamed::run))
        .routes(routes!(handles::routes::open))
        .routes(routes!(handles::routes::write))
        .routes(routes!(handles::routes::close))
        .routes(routes!(plugins))
        .routes(routes!(suggest))
        .routes(routes!(health))
        .routes(routes!(metrics))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let refuse = |code, fault: &'static str| async move {
        Refusal::new(code, Error::invalid(fault).fix("See /openapi.json."))
    };
    let count = async |State(app): State<Arc<App>>, response: Response| {
        app.metrics.count_request(response.status().as_u16());
        response
    };
    router
        .route("/openapi.json", get(Json(json!(api))))
        .fallback(move || refuse(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(move || {
            refuse(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
        .layer(axum::middleware::map_response_with_state(app.clone(), count))
        .with_state(app)
}

/// Describes the tenant's plugins, with a JSON Schema for each operation's settings.
#[utoipa::path(get, path = "/v1/plugins", responses((status = 200, description = "The plugins", body = Vec<Object>), (status = "default", description = "Refused", body = Refusal)))]
async fn plugins(Caller { site, tenant, .. }: Caller) -> Answer<Json<Vec<Value>>> {
    let mut descriptions = Vec::new();
    for name in site.host.plugin_names(Some(&tenant.name))? {
        let description = site.host.describe(Some(&tenant.name), &name).await?;
        descriptions.push(json!(howdah_runtime::Description { name, ..description }));
    }
    Ok(Json(descriptions))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Suggestion {
    /// `PLUGIN` or `PLUGIN.OPERATION`.
    #[serde(rename = "use")]
    uses: String,
    /// The setting to list values for.
    setting: String,
    /// The other settings, as far as they are chosen.
    #[serde(default)]
    #[schema(value_type = Object)]
    with: serde_json::Map<String, Value>,
}

/// Lists values for one setting of an operation.
#[utoipa::path(post, path = "/v1/suggest", request_body = Suggestion, responses((status = 200, description = "The values", body = Vec<String>), (status = "default", description = "Refused", body = Refusal)))]
async fn suggest(caller: Caller, body: Body) -> Answer<Json<Vec<String>>> {
    let Suggestion { uses, setting, with } = caller.json(body).await?;
    let job = caller.job(Pipeline::of([Step::new(&uses, with.into())]));
    Ok(Json(job.cancel_on(&caller.app.stopping).suggest(&setting).await?))
}

/// Answers while the server takes requests.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "ok", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Figures for Prometheus.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = 200, description = "OpenMetrics text", body = String)))]
async fn metrics(State(app): State<Arc<App>>) -> Response {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, content_type)], app.metrics.report(&app)).into_response()
}
