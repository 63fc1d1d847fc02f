//! `howdah suggest`.

use clap::Args;
use howdah_runtime::{Pipeline, Step};
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::paths;
use crate::print::printable;
use crate::session::Session;

#[derive(Args)]
pub struct Suggest {
    /// PLUGIN or PLUGIN.OPERATION
    operation: String,
    /// The setting to list values for
    setting: String,
    /// The settings chosen so far
    #[arg(value_name = "NAME=VALUE", value_parser = super::name_and_value)]
    chosen: Vec<(String, String)>,
}

impl Suggest {
    pub async fn run(self, session: &Session) -> Result<(), Failure> {
        let has_store = self.chosen.iter().any(|(name, _)| name == "store");
        let mut with = Map::new();
        for (name, text) in self.chosen {
            let value = match text.parse::<bool>() {
                _ if name == "directory" && !has_store => {
                    paths::location(&text)?.to_string().into()
                }
                Ok(truth) => Value::Bool(truth),
                Err(_) => text.into(),
            };
            with.insert(name, value);
        }
        let job = session.job(Pipeline::of([Step::new(&self.operation, with.into())]));
        let values = job.suggest(&self.setting).await?;
        let show = |value: String| {
            if session.is_json {
                json!({"value": value}).to_string()
            } else {
                printable(&value).into()
            }
        };
        session.print(values.into_iter().map(show)).await
    }
}
