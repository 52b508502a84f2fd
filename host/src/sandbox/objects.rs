//! The `objects` interface.

use super::Fault;
use super::bindings::objects::Host;
use super::bindings::types::{Error, Json};
use super::fault::parse;
use super::instance::{Instance, spend};
use crate::model::{Fields, GetQuery, ListQuery, Object};

/// A query is kept in the read set, beyond the pass.
const LARGEST_QUERY: usize = 16 << 10;

impl Host for Instance {
    async fn get(&mut self, query: Json) -> wasmtime::Result<Result<Option<Json>, Error>> {
        let world = self.enter()?;
        let query: GetQuery = parse_query(&query)?;
        Ok(match world.get(&query).await {
            Ok(object) => {
                Ok(object.map(|object| self.hand_over(&object, query.fields.as_ref())).transpose()?)
            }
            Err(failure) => Err(failure.into()),
        })
    }

    async fn list(&mut self, query: Json) -> wasmtime::Result<Result<Vec<Json>, Error>> {
        let world = self.enter()?;
        let query: ListQuery = parse_query(&query)?;
        Ok(match world.list(&query).await {
            Ok(objects) => {
                let handed = objects.iter().map(|object| self.hand_over(object, query.fields.as_ref()));
                Ok(handed.collect::<Result<_, _>>()?)
            }
            Err(failure) => Err(failure.into()),
        })
    }

    async fn kind(&mut self, query: Json) -> wasmtime::Result<Result<Option<Json>, Error>> {
        let world = self.enter()?;
        Ok(match world.kind(&parse_query(&query)?).await {
            Ok(info) => Ok(info.as_ref().map(serde_json::to_vec).transpose()?),
            Err(failure) => Err(failure.into()),
        })
    }
}

impl Instance {
    fn hand_over(&mut self, object: &Object, fields: Option<&Fields>) -> Result<Json, Fault> {
        let json = fields.map_or_else(|| object.json().get().into(), |fields| fields.project(object));
        spend(&mut self.used.read, json.len(), "readSize", self.limits.read_size)?;
        Ok(json)
    }
}

fn parse_query<T: serde::de::DeserializeOwned>(query: &[u8]) -> Result<T, Fault> {
    if query.len() > LARGEST_QUERY {
        return Err(Fault::Misuse {
            what: "query",
            cause: format!("it is larger than {LARGEST_QUERY} bytes"),
        });
    }
    parse("query", query)
}
