"""Keeps a ConfigMap with a greeting for each Greeting."""

from typing import Any, Protocol

Json = dict[str, Any]

GROUP = "greeter.example.com"
GREETING = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "Greeting"}
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}

SCHEMA = {
    "type": "object",
    "required": ["spec"],
    "properties": {
        "spec": {
            "type": "object",
            "required": ["name"],
            "properties": {"name": {"type": "string", "description": "Whom to greet."}},
        },
        "status": {
            "type": "object",
            "properties": {"message": {"type": "string", "description": "What the ConfigMap says."}},
        },
    },
}

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"greetings.{GROUP}"},
    "spec": {
        "group": GROUP,
        "names": {"kind": "Greeting", "plural": "greetings"},
        "scope": "Namespaced",
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": SCHEMA},
            }
        ],
    },
}

MANIFEST = {
    "name": "greeter",
    "version": "0.1.0",
    "controllers": [{"name": "greeting", **GREETING}],
    "crds": [CRD],
    "access": {
        "kubernetes": [
            {"apiGroups": [GROUP], "resources": ["greetings"], "verbs": ["get"]},
            {"apiGroups": [GROUP], "resources": ["greetings/status"], "verbs": ["patch"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "patch"]},
        ]
    },
}


class Host(Protocol):
    """A read is answered at once, and a change to it wakes the pass. Writes are applied afterwards."""

    def get(self, query: Json) -> Json | None: ...

    def apply(self, document: Json) -> None: ...

    def patch_status(self, target: Json, patch: Json) -> None: ...


def reconcile(host: Host, greeting: Json) -> None:
    itself = {**GREETING, "name": greeting["metadata"]["name"], "uid": greeting["metadata"]["uid"]}
    name = f"{itself['name']}-greeting"
    message = f"Hello, {greeting['spec']['name']}!"

    found = host.get({**CONFIG_MAP, "name": name}) or {}
    if found.get("data", {}).get("message") != message:
        metadata = {"name": name, "ownerReferences": [{**itself, "controller": True}]}
        host.apply({**CONFIG_MAP, "metadata": metadata, "data": {"message": message}})
    # The host does not send a write that would change nothing.
    host.patch_status(itself, {"message": message})
