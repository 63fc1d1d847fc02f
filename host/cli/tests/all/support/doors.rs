//! The two ways in for a tenant's job, and the plugin that misbehaves.

use howdah_runtime::{ErrorKind, Host, Pipeline};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Desk;
use super::served::{Served, token_of};

pub const HOSTILE: &[u8] = include_bytes!("../../fixtures/hostile.wasm");

pub fn hostile_plugin(desk: &Desk) -> String {
    desk.put("hostile.wasm", HOSTILE);
    format!(
        "[plugins.hostile]\npath = 'hostile.wasm'\nsha256 = '{}'\n",
        hex::encode(Sha256::digest(HOSTILE))
    )
}

/// A tenant that may use the hostile plugin.
pub fn tenant(name: &str, settings: &str) -> String {
    format!("[tenants.{name}]\n{}\nplugins = ['hostile']\n{settings}\n", token_of(name))
}

pub type Outcome = Result<Vec<Value>, (ErrorKind, String)>;

pub enum Door {
    Library(Host),
    Server(Served),
}

impl Door {
    /// `config` follows the hostile plugin's table, and everything is audited.
    pub fn both(desk: &Desk, config: &str) -> [Self; 2] {
        let config = format!("audit-log = 'audit.jsonl'\n{config}\n{}", hostile_plugin(desk));
        [
            Self::Library(desk.host(&config)),
            Self::Server(Served::start(desk.put_text("howdah.toml", &config))),
        ]
    }

    pub async fn run(&self, tenant: &str, steps: Value) -> Outcome {
        let pipeline = json!({ "steps": steps });
        match self {
            Self::Library(host) => {
                let job = host
                    .job(Pipeline::parse("the test", &pipeline.to_string()).unwrap())
                    .tenant(Some(tenant));
                let ran = async { job.prepare().await?.collect().await }.await;
                ran.map(|(outputs, _)| outputs.into_iter().map(Value::Object).collect())
                    .map_err(|failure| (failure.error.kind, failure.error.message))
            }
            Self::Server(server) => {
                let reply =
                    server.ask(tenant, "POST /v1/jobs", json!({ "pipeline": pipeline })).await;
                if reply.code == 200 {
                    return Ok(reply.json["outputs"].as_array().unwrap().clone());
                }
                let error: howdah_runtime::Error = serde_json::from_value(
                    reply.json.get("failure").unwrap_or(&reply.json).clone(),
                )
                .unwrap();
                let codes = [(ErrorKind::Denied, 403), (ErrorKind::Limit, 429)];
                assert!(
                    codes.iter().all(|(kind, code)| (error.kind == *kind) == (reply.code == *code)),
                    "{reply:?}"
                );
                Err((error.kind, error.message))
            }
        }
    }

    /// Has the hostile plugin act with these settings.
    pub async fn act(&self, tenant: &str, act: &str, mut settings: Value) -> Outcome {
        settings["act"] = act.into();
        self.run(tenant, json!([{"use": "hostile", "with": settings}])).await
    }
}

#[track_caller]
pub fn assert_stopped(outcome: Outcome, kind: ErrorKind, words: &str) {
    let (found, message) =
        outcome.err().unwrap_or_else(|| panic!("it was not stopped for {words}"));
    assert!(found == kind && message.contains(words), "wanted {words}, got {found:?}: {message}");
}
