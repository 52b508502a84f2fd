//! The ServiceAccount of `deploy/base`, for the providers' tests on the shared control plane.

use std::path::Path;

use capstan_testbed::{ControlPlane, Host, HostBuilder, Proxy, eventually};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use super::manifests::{HOME, apply, kubeconfig_of, resources, with_token_of};

const NAME: &str = "capstan";

/// It must outlast the hosts that use it.
pub struct DeployedAccount {
    plane: &'static ControlPlane,
    kubeconfig: NamedTempFile,
}

impl DeployedAccount {
    pub async fn direct() -> Self {
        Self::in_place_of(ControlPlane::shared().await.kubeconfig()).await
    }

    pub async fn through(proxy: &Proxy) -> Self {
        Self::in_place_of(proxy.kubeconfig()).await
    }

    async fn in_place_of(kubeconfig: &Path) -> Self {
        static APPLIED: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await;
        APPLIED.get_or_init(async || apply(plane.api(), &resources("base")).await).await;
        Self { plane, kubeconfig: with_token_of(plane.api(), kubeconfig, HOME, NAME).await }
    }

    pub fn runs(&self, host: HostBuilder) -> HostBuilder {
        host.kubeconfig(self.kubeconfig.path())
    }

    /// Requires that it wrote in this namespace, and got no 403 anywhere. Tests share the account, so
    /// the request that is named may be another provider's.
    pub fn assert_had_every_right(&self, namespace: &str) {
        let (answers, place) = (self.plane.answers_to(HOME, NAME), format!("/namespaces/{namespace}/"));
        let forbidden: Vec<_> = answers.iter().filter(|(status, _)| *status == 403).collect();
        assert!(forbidden.is_empty(), "deploy/base lacks the rights for {forbidden:#?}");
        let has_written =
            answers.iter().any(|(_, request)| request.starts_with("patch ") && request.contains(&place));
        assert!(has_written, "the host did not run as the account");
    }
}

#[tokio::test]
async fn the_audit_log_shows_the_403s_of_an_account_with_no_role() {
    let plane = ControlPlane::shared().await;
    let home = plane.api().fresh_namespace().await;
    let metadata = json!({"namespace": home, "name": "bare"});
    plane.api().create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
    let kubeconfig = kubeconfig_of(plane, &home, "bare").await;
    let _host =
        Host::builder(plane).plugin("lxc").namespace(&home).kubeconfig(kubeconfig.path()).spawn().await;
    eventually("a 403", async || plane.answers_to(&home, "bare").iter().any(|(status, _)| *status == 403))
        .await;
}
