import unittest

from controller import Json, reconcile

SAMPLE = {"metadata": {"name": "sample", "uid": "1"}, "spec": {"name": "world"}}


class StandInHost:
    def __init__(self, config_map: Json | None = None) -> None:
        self.config_map = config_map
        self.applied: list[Json] = []
        self.status: Json = {}

    def get(self, query: Json) -> Json | None:
        return self.config_map

    def apply(self, document: Json) -> None:
        self.applied.append(document)

    def patch_status(self, target: Json, patch: Json) -> None:
        self.status.update(patch)


class Reconcile(unittest.TestCase):
    def test_a_greeting_gets_a_config_map_that_it_owns(self) -> None:
        host = StandInHost()
        reconcile(host, SAMPLE)
        [config_map] = host.applied
        self.assertEqual(config_map["data"], {"message": "Hello, world!"})
        self.assertEqual(config_map["metadata"]["ownerReferences"][0]["uid"], "1")
        self.assertEqual(host.status, {"message": "Hello, world!"})

    def test_a_config_map_that_is_right_is_left_alone(self) -> None:
        host = StandInHost({"data": {"message": "Hello, world!"}})
        reconcile(host, SAMPLE)
        self.assertEqual(host.applied, [])
