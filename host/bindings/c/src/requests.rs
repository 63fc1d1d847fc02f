//! From requests in JSON to the runtime's jobs and handles.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use howdah_runtime::{Config, Error, Header, Host, Output, Pipeline, Result, Source, Step, Write};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::boundary::Failure;
use crate::frames;
use crate::task::{Item, Link, Task, cancelled};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Open {
    config: Option<String>,
    config_file: Option<PathBuf>,
}

pub(crate) fn open(request: Open) -> Result<Host> {
    Host::new(match (request.config, request.config_file) {
        (Some(text), None) => Config::parse(&text)?,
        (None, Some(path)) => Config::load(&path)?,
        (None, None) => Config::default(),
        _ => {
            return Err(
                Error::invalid("`config` and `config-file` are both given").fix("Give one.")
            );
        }
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Job {
    pipeline: Option<Value>,
    pipeline_file: Option<PathBuf>,
    #[serde(default)]
    params: Header,
    tenant: Option<String>,
    #[serde(default)]
    validate: bool,
    #[serde(default)]
    input: Value,
}

pub(crate) fn job(host: &Host, request: Job) -> Result<Task> {
    let host = host.clone();
    Task::start(|mut link, input| async move {
        let pipeline = match (request.pipeline, request.pipeline_file) {
            (Some(Value::String(text)), None) => Pipeline::parse("the pipeline", &text),
            (Some(object), None) => Pipeline::parse("the pipeline", &object.to_string()),
            (None, Some(path)) => Pipeline::load(&path),
            _ => Err(Error::invalid("a job needs either `pipeline` or `pipeline-file`")),
        };
        let job = host
            .job(pipeline?)
            .tenant(request.tenant.as_deref())
            .validate(request.validate)
            .cancel_on(&link.cancel);
        let job =
            request.params.into_iter().fold(job, |job, (name, value)| job.param(&name, value));
        let job = match request.input {
            Value::Null | Value::Bool(false) => (drop(input), job).1,
            Value::Bool(true) => job.input(input),
            framed if framed == "messages" => job.messages(frames::messages(input)),
            other => {
                return Err(Error::invalid(format!("`input` cannot be {other}"))
                    .fix("Give true or \"messages\".")
                    .into());
            }
        };
        let (job, errors) = (job.prepare().await?, link.clone());
        link.progress.get_or_init(|| job.progress());
        let job = job.error_view(move |document| errors.aside(json!({ "routed": document })));
        job.run(&mut link)
            .await
            .map(|summary| json!(summary))
            .map_err(|document| Failure(document.into()))
    })
}

#[async_trait]
impl Output for Link {
    async fn message(&mut self, header: Header, body: Option<Source>) -> Result<()> {
        self.send(Item::Event(json!({"message": header, "body": body.is_some()}))).await?;
        let Some(mut body) = body else { return Ok(()) };
        let end = loop {
            match body.next_chunks().await {
                Ok(chunks) if !chunks.is_empty() => self.send(Item::Chunks(chunks)).await?,
                end => break end.map(drop),
            }
        };
        self.send(Item::BodyEnd(end.clone())).await.and(end)
    }

    /// `on-success` may remove the source, so it waits until the caller has taken all.
    async fn end(&mut self) -> Result<()> {
        self.delivered().await
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plugins {
    tenant: Option<String>,
}

pub(crate) fn plugins(host: Host, Plugins { tenant }: Plugins) -> Result<Task> {
    Task::start(|_, _| async move {
        let mut descriptions = Header::new();
        for name in host.plugin_names(tenant.as_deref())? {
            descriptions
                .insert(name.clone(), json!(host.describe(tenant.as_deref(), &name).await?));
        }
        Ok(descriptions.into())
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Suggest {
    #[serde(rename = "use")]
    uses: String,
    setting: String,
    #[serde(default)]
    with: Header,
    tenant: Option<String>,
}

pub(crate) fn suggest(
    host: &Host,
    Suggest { uses, setting, with, tenant }: Suggest,
) -> Result<Task> {
    let job = host.job(Pipeline::of([Step::new(&uses, with.into())])).tenant(tenant.as_deref());
    Task::start(
        |link, _| async move { Ok(job.cancel_on(&link.cancel).suggest(&setting).await?.into()) },
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Handle {
    settings: Header,
    tenant: Option<String>,
    #[serde(default)]
    callbacks: Vec<String>,
}

pub(crate) fn handle(host: &Host, Handle { settings, tenant, callbacks }: Handle) -> Result<Task> {
    let mut builder = host.handle(settings.into()).tenant(tenant.as_deref());
    Task::start(|mut link, mut input| async move {
        // Out of the link, whose clones the handle itself will hold.
        let opened = std::mem::take(&mut link.handle);
        for name in callbacks {
            let link = link.clone();
            builder = builder.async_callback(&name.clone(), move |reply| {
                let (link, event) = (link.clone(), json!({"callback": name, "reply": reply}));
                async move {
                    link.send(Item::Event(event)).await?;
                    link.delivered().await
                }
            });
        }
        let files = link.clone();
        // A caller that never reads them does not want them.
        let builder = builder.on_file(move |file| drop(files.aside(json!({ "file": file }))));
        let handle = Arc::new(builder.cancel_on(&link.cancel).open().await?);
        opened.get_or_init(|| handle.clone());
        link.aside(json!({"opened": true}))?;
        let failure = tokio::select! {
            error = handle.stopped() => error,
            end = input.next_chunk() => match end {
                Ok(None) => return Ok(handle.close().await.map(|()| json!({}))?),
                Ok(Some(_)) => Error::invalid("a handle takes no input of its own").fix("Use howdah_handle_write."),
                Err(error) => error,
            },
        };
        handle.suspend().await;
        Err(failure.into())
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HandleWrite {
    local_file_path: Option<PathBuf>,
    write_as: Option<String>,
    encoding: Option<String>,
    permissions: Option<Value>,
    #[serde(default, rename = "async")]
    is_async: bool,
    callback: Option<String>,
    key: Option<String>,
}

pub(crate) fn write(parent: &Task, request: HandleWrite) -> Result<Task> {
    let handle = parent.handle.get().cloned();
    let handle = handle.ok_or_else(|| {
        Error::invalid("the task is not an open handle").fix("Wait for its event `opened`.")
    })?;
    let HandleWrite { local_file_path, write_as, encoding, permissions, is_async, callback, key } =
        request;
    Task::start(|link, input| async move {
        let stream = local_file_path.is_none().then_some(input);
        let write = Write {
            stream,
            local_file_path,
            write_as,
            encoding,
            permissions,
            is_async,
            callback,
            key,
            ..Write::default()
        };
        Ok(json!(link.cancel.run_until_cancelled(handle.write(write)).await.ok_or_else(cancelled)?))
    })
}
