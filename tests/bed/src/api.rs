//! A thin JSON client for tests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::{Value, json};

use crate::background;
use crate::fixtures::{name, namespace};
use crate::kubeconfig::Endpoint;
use crate::wait::{DEADLINE, Pace};

/// An administrator's client. The namespace is ignored for cluster-scoped kinds, and `""` lists all.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    authorization: String,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// The API server's refusal. Errors from `try_*` methods downcast to it.
#[derive(Debug)]
pub struct Rejected {
    pub code: u16,
    pub message: String,
}

impl std::fmt::Display for Rejected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Rejected {}

impl Api {
    pub(crate) fn new(endpoint: &Endpoint, token: &str) -> Result<Self> {
        Ok(Self {
            client: endpoint.client()?,
            authorization: format!("Bearer {token}"),
            resources: Arc::default(),
        })
    }

    /// Creates an object, and then writes its `status`, if it has one, through the subresource.
    pub async fn create(&self, object: Value) -> Value {
        expect(self.try_create(object).await)
    }

    pub async fn get(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        expect(self.try_get(api_version, kind, namespace, name).await)
    }

    /// The current state of an object that must exist.
    pub async fn refresh(&self, object: &Value) -> Value {
        expect(self.send_to(object, Method::GET, "", None).await)
    }

    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        expect(self.try_list(api_version, kind, namespace).await)
    }

    /// Sends a merge patch to the object that `object` names.
    pub async fn patch(&self, object: &Value, patch: Value) -> Value {
        expect(self.try_patch(object, patch).await)
    }

    /// Merges `status`, the content of that field, into the object that `object` names.
    pub async fn patch_status(&self, object: &Value, status: Value) -> Value {
        expect(self.try_patch_status(object, status).await)
    }

    /// Deletes one object. No garbage collector runs here, so what it owns stays.
    pub async fn delete(&self, object: &Value) {
        expect(self.send_to(object, Method::DELETE, "", None).await);
    }

    pub async fn fresh_namespace(&self) -> String {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}});
        name(&self.create(namespace).await).to_owned()
    }

    /// Creates a CRD unless it exists, and waits until its kind is served.
    pub async fn install_crd(&self, crd: Value) {
        expect(self.try_install_crd(crd).await);
    }

    pub async fn wait_until_served(&self, api_version: &str, kind: &str) {
        expect(self.try_wait_until_served(api_version, kind).await);
    }

    pub async fn try_create(&self, object: Value) -> Result<Value> {
        let (api_version, kind) = type_of(&object)?;
        let path = self.collection(api_version, kind, namespace(&object)).await?;
        let created = self.request(Method::POST, &path, Some(&object)).await?;
        match object.get("status") {
            // A kind without the subresource has kept the status already.
            Some(status) if created["status"] != *status => {
                self.try_patch_status(&created, status.clone()).await
            }
            _ => Ok(created),
        }
    }

    pub async fn try_get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let collection = self.collection(api_version, kind, namespace).await?;
        tolerate(404, self.request(Method::GET, &format!("{collection}/{name}"), None).await)
    }

    pub async fn try_list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let path = self.collection(api_version, kind, namespace).await?;
        let mut list = self.request(Method::GET, &path, None).await?;
        let Value::Array(mut items) = list["items"].take() else { bail!("{path} is not a list") };
        // The items of built-in kinds come without their type.
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        Ok(items)
    }

    pub async fn try_patch(&self, object: &Value, patch: Value) -> Result<Value> {
        self.send_to(object, Method::PATCH, "", Some(&patch)).await
    }

    pub async fn try_patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        self.send_to(object, Method::PATCH, "/status", Some(&json!({"status": status}))).await
    }

    pub(crate) async fn try_install_crd(&self, mut crd: Value) -> Result<()> {
        crd.as_object_mut().context("a CRD is an object")?.remove("status");
        tolerate(409, self.try_create(crd.clone()).await)?;
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array().context("the CRD has no versions")?;
        for version in versions.iter().filter(|version| version["served"] == true) {
            let api_version = format!("{}/{}", text(spec, "group")?, text(version, "name")?);
            self.try_wait_until_served(&api_version, text(&spec["names"], "kind")?).await?;
        }
        Ok(())
    }

    async fn try_wait_until_served(&self, api_version: &str, kind: &str) -> Result<()> {
        let mut pace = Pace::new();
        while let Err(error) = self.try_list(api_version, kind, "default").await {
            ensure!(pace.next().await, "waited {DEADLINE:?} in vain for {kind} to be served: {error:#}");
        }
        Ok(())
    }

    /// Any request. The body of a PATCH is a merge patch. A reply that is not JSON becomes a string.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(&method)
            .uri(path)
            .header(AUTHORIZATION, &self.authorization)
            .header(CONTENT_TYPE, media)
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default().into())?;
        let client = self.client.clone();
        let exchange = async move {
            let (head, body) = client.send(request).await?.into_parts();
            let bytes = body.collect_bytes().await?;
            let reply: Value =
                serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            if !head.status.is_success() {
                let message = reply["message"].as_str().map_or_else(|| reply.to_string(), str::to_owned);
                bail!(Rejected { code: head.status.as_u16(), message });
            }
            Ok(reply)
        };
        background::run(async { tokio::time::timeout(DEADLINE, exchange).await? })
            .await
            .with_context(|| format!("{method} {path}"))
    }

    async fn send_to(
        &self,
        object: &Value,
        method: Method,
        suffix: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let (api_version, kind) = type_of(object)?;
        let collection = self.collection(api_version, kind, namespace(object)).await?;
        let name = text(&object["metadata"], "name")?;
        self.request(method, &format!("{collection}/{name}{suffix}"), body).await
    }

    async fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> Result<String> {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let Resource { plural, namespaced } = self.discover(&root, kind).await?;
        Ok(if namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        })
    }

    async fn discover(&self, root: &str, kind: &str) -> Result<Resource> {
        let key = (root.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.lock().unwrap().get(&key) {
            return Ok(known.clone());
        }
        let served = self.request(Method::GET, root, None).await?;
        let found = (served["resources"].as_array().into_iter().flatten())
            .find(|resource| {
                resource["kind"] == kind && text(resource, "name").is_ok_and(|n| !n.contains('/'))
            })
            .with_context(|| format!("{root} does not serve {kind}"))?;
        let resource =
            Resource { plural: text(found, "name")?.to_owned(), namespaced: found["namespaced"] == true };
        self.resources.lock().unwrap().insert(key, resource.clone());
        Ok(resource)
    }
}

/// Turns one HTTP status into `None`.
pub(crate) fn tolerate(code: u16, reply: Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(error) if error.downcast_ref::<Rejected>().is_some_and(|rejected| rejected.code == code) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub(crate) fn expect<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error:#}"))
}

pub(crate) fn text<'a>(object: &'a Value, field: &str) -> Result<&'a str> {
    object[field].as_str().with_context(|| format!("no {field} in {object}"))
}

fn type_of(object: &Value) -> Result<(&str, &str)> {
    Ok((text(object, "apiVersion")?, text(object, "kind")?))
}
