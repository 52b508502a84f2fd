//! The mock's answers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{File, Instance, Mock};

type Answer = Result<Vec<u8>, (u16, &'static str)>;

const NOT_FOUND: (u16, &str) = (404, "not found");
const INCUS_EXTENSIONS: [&str; 4] = [
    "instance_oci",
    "instance_oci_entrypoint",
    "network_load_balancer",
    "network_load_balancer_health_check",
];

struct Call<'a> {
    method: &'a str,
    path: String,
    query: BTreeMap<&'a str, String>,
    headers: &'a [(String, String)],
    text: String,
    json: Value,
}

impl Mock {
    /// The status and body for a request to a URL.
    pub fn answer(
        &mut self,
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: &[u8],
    ) -> (u16, Vec<u8>) {
        let rest = url.split_once("/1.0").map_or("/unknown", |(_, rest)| rest);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let call = Call {
            method,
            path: unescape(path),
            query: pairs.map(|(key, value)| (key, unescape(value))).collect(),
            headers,
            text: String::from_utf8_lossy(body).into(),
            json: serde_json::from_slice(body).unwrap_or_default(),
        };
        let line = format!("{method} {}", call.path);
        let answer = match self.refusals.get(&line) {
            Some(status) => Err((*status, "refused by the test")),
            None if !self.is_trusting && !path.is_empty() => Err((403, "not authorized")),
            None => self.route(&call),
        };
        self.changes.extend((method != "GET").then_some(line));
        answer.map_or_else(
            |(status, error)| {
                (status, json!({"type": "error", "error_code": status, "error": error}).to_string().into())
            },
            |body| (200, body),
        )
    }

    fn route(&mut self, call: &Call) -> Answer {
        let segments: Vec<_> = call.path.split('/').skip(1).collect();
        match (call.method, &segments[..]) {
            ("GET", []) => reply(json!({
                "auth": if self.is_trusting { "trusted" } else { "untrusted" },
                "api_extensions": if self.server == "incus" { &INCUS_EXTENSIONS[..] } else { &[] },
                "environment": {"server": self.server, "server_clustered": self.is_clustered},
            })),
            ("GET", ["operations"]) => reply(self.list_operations(call)),
            ("GET", ["operations", "command", "wait"]) => {
                reply(json!({"status_code": 200, "err": "", "metadata": {"return": self.exit_code}}))
            }
            ("POST", ["instances"]) => self.create(call),
            ("PATCH", ["instances", name])
                if self.is_restricted(call) && self.changes_volatile(call, name) =>
            {
                Err((500, "a volatile key may not be changed in this project"))
            }
            (_, ["instances", name, rest @ ..]) => self.route_instance(call, name, rest),
            (_, ["networks", name, "load-balancers", ..]) if self.lacks_balancers(name) => {
                Err((400, "this network's driver has no load balancers"))
            }
            ("GET", ["networks"]) => reply(self.list(call, "name")),
            ("GET", ["networks", _, "load-balancers"]) => reply(self.list(call, "listen_address")),
            ("GET", _) => reply(self.objects.get(&call.path).ok_or(NOT_FOUND)?.clone()),
            ("DELETE", _) => reply(self.objects.remove(&call.path).ok_or(NOT_FOUND)?),
            ("PUT", _) if call.json["ports"][0]["target_backend"] == json!([]) => {
                Err((400, "Missing target"))
            }
            ("PUT", _) => reply(std::mem::replace(
                self.objects.get_mut(&call.path).ok_or(NOT_FOUND)?,
                call.json.clone(),
            )),
            _ => {
                let name =
                    call.json["name"].as_str().or(call.json["listen_address"].as_str()).ok_or(NOT_FOUND)?;
                match self.objects.insert(format!("{}/{name}", call.path), call.json.clone()) {
                    Some(_) => Err((500, "it already exists")),
                    None => reply(Value::Null),
                }
            }
        }
    }

    fn is_restricted(&self, call: &Call) -> bool {
        let name = call.query.get("project").map_or("default", String::as_str);
        let project = self.objects.get(&format!("/projects/{name}"));
        project.is_some_and(|project| project["config"]["restricted"] == "true")
    }

    fn changes_volatile(&self, call: &Call, name: &str) -> bool {
        let Some(instance) = self.instances.get(name) else { return false };
        let mut changes = call.json["config"].as_object().into_iter().flatten();
        changes.any(|(key, value)| key.starts_with("volatile.") && instance.request["config"][key] != *value)
    }

    fn lacks_balancers(&self, network: &str) -> bool {
        self.objects.get(&format!("/networks/{network}")).is_some_and(|network| network["type"] != "ovn")
    }

    /// The URLs of what is right under a path, or with `recursion` the objects, named under this key.
    fn list(&self, call: &Call, key: &str) -> Value {
        let folder = format!("{}/", call.path);
        let entry = |(path, object): (&String, &Value)| {
            let name = path.strip_prefix(&folder).filter(|name| !name.contains('/'))?;
            let mut object = object.clone();
            object[key] = name.into();
            Some(if call.query.contains_key("recursion") { object } else { format!("/1.0{path}").into() })
        };
        self.objects.iter().filter_map(entry).collect()
    }

    fn list_operations(&self, call: &Call) -> Value {
        let project = call.query.get("project").map(|name| format!("?project={name}")).unwrap_or_default();
        let mut by_status = BTreeMap::<_, Vec<_>>::new();
        for operation in &self.operations {
            let (status, code) = match operation.error.as_deref() {
                None => ("running", 103),
                Some("") => ("success", 200),
                Some(_) => ("failure", 400),
            };
            by_status.entry(status).or_default().push(json!({
                "description": operation.description,
                "status_code": code,
                "err": operation.error.clone().unwrap_or_default(),
                "resources": {"instances": [format!("/1.0/instances/{}{project}", operation.instance)]},
                "metadata": null,
            }));
        }
        json!(by_status)
    }

    fn create(&mut self, call: &Call) -> Answer {
        let name = call.json["name"]
            .as_str()
            .filter(|name| !name.contains('.'))
            .ok_or((400, "Invalid instance name"))?;
        if self.unknown_images.iter().any(|alias| call.json["source"]["alias"] == **alias) {
            return Err((404, "Image alias not found"));
        }
        let mut request = call.json.clone();
        request["query"] = json!(call.query);
        let metadata = json!({"architecture": "x86_64", "templates": null});
        let new = Instance { request, metadata, files: self.image.clone(), ..Instance::default() };
        self.begin("Creating instance", name, Some(new));
        reply(json!({"id": "create"}))
    }

    fn route_instance(&mut self, call: &Call, name: &str, rest: &[&str]) -> Answer {
        let instance = self.instances.get_mut(name).ok_or(NOT_FOUND)?;
        let header =
            |key: &str| call.headers.iter().find(|(its, _)| its == key).map(|(_, value)| value.as_str());
        let raw = if header("content-type") == Some("application/octet-stream") { &call.text } else { "" };
        match (call.method, rest) {
            ("GET", []) => {
                let started =
                    instance.started.map(|second| jiff::Timestamp::from_second(second).unwrap().to_string());
                let started = started.unwrap_or("1970-01-01T00:00:00Z".into());
                return reply(json!({"config": instance.request["config"], "last_used_at": started}));
            }
            ("GET", ["state"]) => return reply(instance.state()),
            ("GET", ["metadata"]) => return reply(instance.metadata.clone()),
            ("GET", ["files"]) => {
                return Ok(instance.files.get(&call.query["path"]).ok_or(NOT_FOUND)?.text.clone().into());
            }
            ("PATCH", []) => instance.configure(&call.json["config"]),
            ("DELETE", []) if instance.is_running => return Err((400, "Instance is running")),
            ("DELETE", []) => self.begin("Deleting instance", name, None),
            ("PUT", ["state"]) if call.json["action"] == "start" => {
                self.begin("Starting instance", name, None)
            }
            ("PUT", ["state"]) => self.begin("Stopping instance", name, None),
            ("PUT", ["metadata"]) => instance.metadata = call.json.clone(),
            ("POST", ["metadata", "templates"]) => {
                drop(instance.templates.insert(call.query["path"].clone(), raw.into()))
            }
            ("POST", ["files"]) => {
                let own = |key| header(&format!("x-{}-{key}", self.server));
                let mode = own("type").filter(|type_| *type_ == "symlink").or(own("mode")).unwrap_or("0644");
                instance
                    .files
                    .insert(call.query["path"].clone(), File { text: raw.into(), mode: mode.into() });
            }
            ("POST", ["exec"]) if !instance.is_running => return Err((400, "Instance is not running")),
            ("POST", ["exec"]) => {
                instance.last_command = call.json["command"].clone();
                let config = instance.files.iter().find(|(path, _)| path.ends_with("haproxy.cfg"));
                if let Some((_, file)) = config.filter(|_| self.exit_code == 0) {
                    instance.loaded = file.text.clone();
                }
                return reply(json!({"id": "command"}));
            }
            _ => return Err(NOT_FOUND),
        }
        reply(json!({}))
    }
}

fn reply(metadata: Value) -> Answer {
    Ok(json!({"type": "sync", "metadata": metadata}).to_string().into())
}

fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(&part.as_bytes()[2..]);
    }
    String::from_utf8(bytes).unwrap()
}
