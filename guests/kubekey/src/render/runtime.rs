//! The job that installs a container runtime.

use capstan_user_data::yaml::Map;
use serde_json::{Value, json};

use super::{Catalog, Job};
use crate::api::{ContainerManager, Registry};
use crate::stop::{Stop, Work};

pub fn install(manager: &ContainerManager, registry: &Registry, catalog: Catalog) -> Work<Job> {
    let endpoints = ["runtime-endpoint", "image-endpoint"].map(|key| (key, &manager.cri_socket));
    let job = Job::new()
        .needs("crictl", catalog.crictl(&manager.crictl_version)?)
        .code(r#"unpack "$crictl" /usr/local/bin"#)
        .write("/etc/crictl.yaml", 0o644, &Map::from_iter(endpoints).render());

    Ok(if manager.is_docker() {
        let job = job
            .needs("docker", catalog.docker(&manager.version)?)
            .needs("cri_dockerd", catalog.cri_dockerd(&manager.cri_dockerd_version)?)
            .code(r#"unpack "$docker" /usr/local/bin --strip-components=1"#)
            .code(r#"unpack "$cri_dockerd" /usr/local/bin --strip-components=1"#)
            .write("/etc/docker/daemon.json", 0o644, &format!("{:#}\n", docker_config(registry)));
        let job = service(job, "docker", "dockerd", "network-online.target");
        service(job, "cri-docker", "cri-dockerd --network-plugin=cni", "docker.service")
    } else {
        let config = toml::to_string(&containerd_config(registry))
            .map_err(|_| Stop::invalid("the registry's settings cannot be written as TOML"))?;
        let job = job
            .needs("containerd", catalog.containerd(&manager.version)?)
            .needs("runc", catalog.runc()?)
            .code(r#"unpack "$containerd" /usr/local"#)
            .code(r#"replace "$runc" /usr/local/sbin/runc"#)
            .write("/etc/containerd/config.toml", 0o600, &config);
        service(job, "containerd", "containerd", "network.target")
    })
}

fn service(job: Job, name: &str, command: &str, after: &str) -> Job {
    let unit = format!(
        "[Unit]\nDescription={name}\nWants={after}\nAfter={after}\n\n\
         [Service]\nExecStart=/usr/local/bin/{command}\n{}",
        include_str!("node/runtime.service")
    );
    job.write(&format!("/etc/systemd/system/{name}.service"), 0o644, &unit)
        .code("systemctl daemon-reload")
        .run(["systemctl", "enable", name])
        .run(["systemctl", "restart", name])
}

fn docker_config(registry: &Registry) -> Value {
    json!({
        "exec-opts": ["native.cgroupdriver=systemd"],
        "log-opts": {"max-size": "5m", "max-file": "3"},
        "registry-mirrors": registry.registry_mirrors,
        "insecure-registries": registry.insecure_registries,
    })
}

fn containerd_config(registry: &Registry) -> Value {
    let Registry { private_registry: private, auth, .. } = registry;
    let mut hub = registry.registry_mirrors.clone();
    hub.push("https://registry-1.docker.io".into());
    let mut registries = json!({"mirrors": {"docker.io": {"endpoint": hub}}});
    let plain = Some(private).filter(|private| auth.plain_http && !private.is_empty());
    for name in registry.insecure_registries.iter().chain(plain) {
        registries["mirrors"][name] = json!({"endpoint": [format!("http://{name}")]});
    }
    if !private.is_empty() {
        let config = &mut registries["configs"][private];
        config["tls"]["insecure_skip_verify"] = auth.insecure_skip_verify.into();
        for (table, key, value) in [
            ("tls", "ca_file", &auth.ca_file),
            ("tls", "cert_file", &auth.cert_file),
            ("tls", "key_file", &auth.key_file),
            ("auth", "username", &auth.username),
            ("auth", "password", auth.password.expose()),
        ] {
            if !value.is_empty() {
                config[table][key] = value.as_str().into();
            }
        }
    }
    let runc = json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": true}});
    json!({
        "version": 2,
        "plugins": {"io.containerd.grpc.v1.cri": {
            "containerd": {"runtimes": {"runc": runc}},
            "registry": registries,
        }},
    })
}
