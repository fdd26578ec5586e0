"""The node provider of `scripts.local_cluster`'s autoscaler, which imports it by name."""

from ray._private import utils
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class LocalNodeProvider(FakeMultiNodeProvider):
    """Starts nodes with the minimal agent. On a busy machine a raylet times out waiting for the full one."""

    def __init__(self, provider_config: dict[str, object], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        utils.get_dashboard_dependency_error = ImportError
