//! The `objects` interface.

use super::bindings::objects::Host;
use super::bindings::types::{Error, Json};
use super::instance::{Instance, refusal, spend};
use super::{Answer, Ask};
use crate::model::{GetQuery, ListQuery, Shared};

impl Host for Instance {
    async fn get(&mut self, query: Json) -> wasmtime::Result<Result<Option<Json>, Error>> {
        Ok(self.read("get", query).await?.map(|mut objects| objects.pop()))
    }

    async fn list(&mut self, query: Json) -> wasmtime::Result<Result<Vec<Json>, Error>> {
        self.read("list", query).await
    }

    async fn kind(&mut self, query: Json) -> wasmtime::Result<Result<Option<Json>, Error>> {
        match self.ask("kind", query).await?.1 {
            Answer::Kind(info) => Ok(Ok(info.as_ref().map(serde_json::to_vec).transpose()?)),
            other => refusal(other),
        }
    }
}

impl Instance {
    async fn read(&mut self, call: &str, query: Json) -> wasmtime::Result<Result<Vec<Json>, Error>> {
        let (question, answer) = self.ask(call, query).await?;
        let (
            Ask::Get(GetQuery { fields, .. }) | Ask::List(ListQuery { fields, .. }),
            Answer::Objects(objects),
        ) = (&question.ask, &answer)
        else {
            return refusal(answer);
        };
        let mut handed = Vec::new();
        for Shared(object) in objects {
            let json =
                fields.as_ref().map_or_else(|| object.json().get().into(), |fields| fields.project(object));
            spend(&mut self.used.read, json.len(), "readSize", self.limits.read_size)?;
            handed.push(json);
        }
        Ok(Ok(handed))
    }
}
