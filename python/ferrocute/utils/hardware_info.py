"""What a GPU holds. On a real one, this needs the `cuda-bindings` package."""

from typing import Any

from ferrocute import _core
from ferrocute._core import _nvgpu
from ferrocute._jit.jit import jit
from ferrocute.cuda import _driver, call

_IDLE = b".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry idle() { ret; }\n\0"


@jit
def _multiprocessors() -> Any:
    return _nvgpu.multiprocessors()


class HardwareInfo:
    """The GPU with this number, or the simulator."""

    def __init__(self, device_id: int = 0) -> None:
        self.device_id = device_id

    def _attribute(self, name: str) -> int:
        call("cuInit", 0)
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", self.device_id)))

    def get_device_multiprocessor_count(self) -> int:
        """The number of multiprocessors."""
        if _core.is_simulating():
            # A trace is its thread's, and this one's may be open, which would take the call in.
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as pool:
                return int(pool.submit(_multiprocessors).result())
        return self._attribute("MULTIPROCESSOR_COUNT")

    def get_l2_cache_size_in_bytes(self) -> int:
        """The size of the L2 cache. The simulator has none."""
        return 0 if _core.is_simulating() else self._attribute("L2_CACHE_SIZE")

    def get_max_active_clusters(self, cluster_size: int, stream: Any = None) -> int:
        """How many clusters run at once, if each block takes a whole multiprocessor."""
        if not 1 <= cluster_size <= 16:
            raise ValueError(f"a cluster has 1 to 16 blocks, not {cluster_size}")
        if cluster_size == 1 or _core.is_simulating():
            return max(self.get_device_multiprocessor_count() // cluster_size, 1)
        driver, room = _driver(), self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        cluster, config = driver.CUlaunchAttribute(), driver.CUlaunchConfig()
        cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        sizes = cluster.value.clusterDim
        config.gridDimX = sizes.x = cluster_size
        config.gridDimY = config.gridDimZ = sizes.y = sizes.z = 1
        config.blockDimX, config.blockDimY, config.blockDimZ = 128, 1, 1
        config.sharedMemBytes, config.attrs, config.numAttrs = room, [cluster], 1
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        large = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", self.device_id))
        call("cuCtxPushCurrent", context)
        try:
            module = call("cuModuleLoadData", _IDLE)
            idle = call("cuModuleGetFunction", module, b"idle")
            call("cuFuncSetAttribute", idle, limit, room)
            call("cuFuncSetAttribute", idle, large, 1)
            count = call("cuOccupancyMaxActiveClusters", idle, config)
            call("cuModuleUnload", module)
        finally:
            call("cuCtxPopCurrent")
        return int(count)
