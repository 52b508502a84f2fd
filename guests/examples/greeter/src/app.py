"""Joins the controller to Capstan's contract, where everything is JSON in bytes.

Modules run once, at build time, and every pass starts from that state. So import at the top of a
file, and take randomness from `secrets`: `random` would repeat itself.
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import objects, plan

import controller
from controller import Json


def encode(document: Json) -> bytes:
    return json.dumps(document).encode()


class Capstan:
    """The real `controller.Host`."""

    def get(self, query: Json) -> Json | None:
        found = objects.get(encode(query))
        return None if found is None else dict(json.loads(found))

    def apply(self, document: Json) -> None:
        plan.apply(encode(document), b"{}")

    def patch_status(self, target: Json, patch: Json) -> None:
        plan.patch_status(encode(target), encode(patch), b"{}")


class Controller(exports.Controller):
    def describe(self) -> bytes:
        return encode(controller.MANIFEST)

    def reconcile(self, request: bytes) -> bytes:
        try:
            controller.reconcile(Capstan(), json.loads(request)["object"])
        except Err as refusal:
            # The pass is retried with backoff. Any other exception is a trap, which applies nothing.
            return encode({"outcome": "error", "code": refusal.value.code, "message": refusal.value.message})
        return encode({"outcome": "done"})
