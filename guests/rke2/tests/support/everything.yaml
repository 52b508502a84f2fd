# A joining server with every setting, and what must come of it.
# <name> stands for any text. <live name> does too, and Jinja in it is evaluated.
secrets:
  demo-token: {value: <token>}
  audit: {audit-policy.yaml: <audit>}
  s3: {aws_access_key_id: <access key>, aws_secret_access_key: <secret key>, ca.pem: <s3 ca>}
  datastore: {endpoint: <datastore>, ca.pem: <store ca>, cert.pem: <store cert>, key.pem: <store key>}
  encryption: {encryptionKey: "{{key"}
  login: {username: <user>, password: <password>, identity-token: <identity>}
  registry-tls: {ca.crt: <registry ca>, tls.crt: <registry cert>, tls.key: <registry key>}
  content: {key: <secret content>}
configMaps:
  cloud: {cloud-config: <cloud>}
  credentials: {credential-config.yaml: <credentials>, credential-provider-binaries: <binaries>}
  resolver: {resolv.conf: <resolver>}
  manifests: {b.yml: <second manifest>, a.yml: <first manifest>}
  content: {key: <map content>}
cluster:
  controlPlaneEndpoint: {host: <endpoint>}
  clusterNetwork:
    pods: {cidrBlocks: [<pods>, "fd00::/56"]}
    services: {cidrBlocks: [<services>]}
controlPlane:
  manifestsConfigMapReference: {namespace: default, name: manifests}
  serverConfig:
    advertiseAddress: <live advertise>
    bindAddress: <live bind>
    tlsSan: [<live san>]
    clusterDNS: <dns>
    clusterDomain: <domain>
    serviceNodePortRange: <ports>
    cni: calico
    cniMultusEnable: true
    embeddedRegistry: true
    supervisorMetrics: true
    pauseImage: unused
    cloudProviderName: <provider>
    cloudProviderConfigMap: {namespace: default, name: cloud}
    auditPolicySecret: {namespace: default, name: audit}
    externalDatastoreSecret: {namespace: default, name: datastore}
    secretsEncryption: {provider: secretbox, encryptionKeySecret: {namespace: default, name: encryption}}
    disableComponents:
      kubernetesComponents: [scheduler, kubeProxy, cloudController]
      pluginComponents: [rke2-coredns]
    kubeAPIServer:
      extraArgs: [<live api arg>]
      overrideImage: <api image>
      extraEnv: {B: <live api env>, A: "", "": skipped}
      extraMounts: {/a: <api mount>}
    kubeScheduler: {extraArgs: [<live scheduler arg>], overrideImage: <scheduler image>}
    kubeControllerManager: {extraArgs: [<live manager arg>], overrideImage: <manager image>}
    cloudControllerManager: {extraArgs: [unused], overrideImage: unused, extraEnv: {A: b}, extraMounts: {/a: /b}}
    etcd:
      exposeMetrics: true
      customConfig: {extraArgs: [<live etcd arg>], overrideImage: <etcd image>}
      backupConfig:
        disableAutomaticSnapshots: false
        directory: <snapshot dir>
        snapshotName: <snapshot name>
        retention: "5"
        scheduleCron: <cron>
        s3:
          endpoint: <s3>
          bucket: <bucket>
          region: <region>
          folder: <folder>
          s3CredentialSecret: {namespace: default, name: s3}
          endpointCAsecret: {namespace: default, name: s3}
spec:
  preRKE2Commands: [<live before>]
  postRKE2Commands: [<live after>]
  files:
    - {path: /inline<path>, content: <live content>, owner: "core:adm", permissions: "0600"}
    - {path: /from-secret, content: unused, contentFrom: {secret: {name: content, key: key}}}
    - {path: /from-map, contentFrom: {configMap: {name: content, key: key}}}
  privateRegistriesConfig:
    mirrors:
      <mirror>: {endpoint: [<mirror url>], rewrite: {<pattern>: <replacement>}}
    configs:
      <registry>:
        authSecret: {namespace: default, name: login}
        tls: {tlsConfigSecret: {namespace: default, name: registry-tls}, insecureSkipVerify: true}
  agentConfig:
    nodeLabels: [<live label>]
    nodeTaints: [<live taint>]
    nodeName: unused
    nodeAnnotations: {unused: unused}
    dataDir: <data dir>
    snapshotter: <snapshotter>
    containerRuntimeEndpoint: <runtime>
    runtimeImage: <runtime image>
    systemDefaultRegistry: <default registry>
    podSecurityAdmissionConfigFile: <admission>
    kubeletPath: <kubelet>
    kubelet: {extraArgs: [<live kubelet arg>], overrideImage: unused, extraEnv: {unused: unused}}
    kubeProxy:
      extraArgs: [<live proxy arg>]
      overrideImage: <proxy image>
      extraEnv: {A: <live proxy env>}
      extraMounts: {/a: <proxy mount>}
    loadBalancerPort: 6444
    protectKernelDefaults: true
    enableContainerdSElinux: true
    resolvConf: {namespace: default, name: resolver}
    imageCredentialProviderConfigMap: {namespace: default, name: credentials}

# In the order of writing: path, permissions, and text or a document.
files:
  - [/etc/rancher/rke2/cloud-provider-config, "0644", <cloud>]
  - [/etc/rancher/rke2/credential-config.yaml, "0644", <credentials>]
  - [/etc/rancher/rke2/resolv.conf, "0644", <resolver>]
  - [/etc/rancher/rke2/audit-policy.yaml, "0644", <audit>]
  - [/etc/rancher/rke2/etcd-s3-ca.crt, "0640", <s3 ca>]
  - [/etc/rancher/rke2/datastore-ca.crt, "0640", <store ca>]
  - [/etc/rancher/rke2/datastore-cert.crt, "0640", <store cert>]
  - [/etc/rancher/rke2/datastore-key.crt, "0640", <store key>]
  - - /var/lib/rancher/rke2/server/cred/encryption-config.json
    - "0400"
    - apiVersion: apiserver.config.k8s.io/v1
      kind: EncryptionConfiguration
      resources:
        - resources: [secrets]
          providers: [{secretbox: {keys: [{name: enckey, secret: e3trZXk=}]}}, {identity: {}}]
  - [/etc/rancher/rke2/tls/tls.crt, "", <registry cert>]
  - [/etc/rancher/rke2/tls/tls.key, "0600", <registry key>]
  - [/etc/rancher/rke2/tls/ca.crt, "", <registry ca>]
  - - /etc/rancher/rke2/registries.yaml
    - "0640"
    - mirrors:
        <mirror>: {endpoint: [<mirror url>], rewrite: {<pattern>: <replacement>}}
      configs:
        <registry>:
          auth: {username: <user>, password: <password>, identitytoken: <identity>}
          tls:
            ca_file: /etc/rancher/rke2/tls/ca.crt
            cert_file: /etc/rancher/rke2/tls/tls.crt
            key_file: /etc/rancher/rke2/tls/tls.key
            insecure_skip_verify: true
  - [/inline<path>, "0600", <live content>]
  - [/from-secret, "", <secret content>]
  - [/from-map, "", <map content>]
  - [/var/lib/rancher/rke2/server/manifests/a.yml, "", <first manifest>]
  - [/var/lib/rancher/rke2/server/manifests/b.yml, "", <second manifest>]
  - - /etc/rancher/rke2/config.yaml
    - "0640"
    - token: <token>
      server: https://192.0.2.10:9345
      node-label: [<live label>]
      node-taint: [<live taint>]
      data-dir: <data dir>
      snapshotter: <snapshotter>
      container-runtime-endpoint: <runtime>
      runtime-image: <runtime image>
      system-default-registry: <default registry>
      pod-security-admission-config-file: <admission>
      kubelet-path: <kubelet>
      kubelet-arg: [<live kubelet arg>]
      kube-proxy-arg: [<live proxy arg>]
      kube-proxy-image: <proxy image>
      kube-proxy-extra-env: [A=<live proxy env>]
      kube-proxy-extra-mount: ["/a:<proxy mount>"]
      lb-server-port: 6444
      protect-kernel-defaults: true
      selinux: true
      resolv-conf: /etc/rancher/rke2/resolv.conf
      image-credential-provider-config: /etc/rancher/rke2/credential-config.yaml
      image-credential-provider-bin-dir: <binaries>
      cloud-provider-name: <provider>
      cloud-provider-config: /etc/rancher/rke2/cloud-provider-config
      cluster-cidr: <pods>,fd00::/56
      service-cidr: <services>
      advertise-address: <live advertise>
      bind-address: <live bind>
      tls-san: [<live san>, <endpoint>]
      cluster-dns: <dns>
      cluster-domain: <domain>
      service-node-port-range: <ports>
      cni: [multus, calico]
      embedded-registry: true
      supervisor-metrics: true
      audit-policy-file: /etc/rancher/rke2/audit-policy.yaml
      datastore-endpoint: <datastore>
      datastore-cafile: /etc/rancher/rke2/datastore-ca.crt
      datastore-certfile: /etc/rancher/rke2/datastore-cert.crt
      datastore-keyfile: /etc/rancher/rke2/datastore-key.crt
      secrets-encryption-provider: secretbox
      disable: [rke2-coredns]
      disable-scheduler: true
      disable-kube-proxy: true
      disable-cloud-controller: true
      kube-apiserver-arg: [<live api arg>]
      kube-apiserver-image: <api image>
      kube-apiserver-extra-env: [A=, B=<live api env>]
      kube-apiserver-extra-mount: ["/a:<api mount>"]
      kube-scheduler-arg: [<live scheduler arg>]
      kube-scheduler-image: <scheduler image>
      kube-controller-manager-arg: [<live manager arg>]
      kube-controller-manager-image: <manager image>
      cloud-controller-manager-extra-env: [A=b]
      cloud-controller-manager-extra-mount: ["/a:/b"]
      etcd-arg: [<live etcd arg>]
      etcd-image: <etcd image>
      etcd-expose-metrics: true
      etcd-disable-snapshots: false
      etcd-snapshot-dir: <snapshot dir>
      etcd-snapshot-name: <snapshot name>
      etcd-snapshot-retention: "5"
      etcd-snapshot-schedule-cron: <cron>
      etcd-s3: true
      etcd-s3-endpoint: <s3>
      etcd-s3-bucket: <bucket>
      etcd-s3-region: <region>
      etcd-s3-folder: <folder>
      etcd-s3-skip-ssl-verify: true
      etcd-s3-access-key: <access key>
      etcd-s3-secret-key: <secret key>
      etcd-s3-endpoint-ca: /etc/rancher/rke2/etcd-s3-ca.crt
