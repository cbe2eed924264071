"""A layer with a custom kernel and its gradient, with the batch split over devices.

python examples/jax/sharded.py

It uses every GPU that JAX has, or else four simulated ones.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.jax import cutlass_call


@cute.kernel
def gate_kernel(x: cute.Tensor, values: cute.Tensor, out: cute.Tensor):
    row, column = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    value = values[row, column]
    out[row, column] = value if x[row, column] > 0 else out.element_type(0)


@cute.jit
def launch_gate(stream, x: cute.Tensor, values: cute.Tensor, out: cute.Tensor):
    rows, columns = x.shape
    gate_kernel(x, values, out).launch(grid=[rows, 1, 1], block=[columns, 1, 1], stream=stream)


def gate(x, values):
    """The values where `x` is positive, and 0 elsewhere."""
    return cutlass_call(launch_gate, output_shape_dtype=values)(x, values)


@jax.custom_vjp
def relu(x):
    return gate(x, x)


relu.defvjp(lambda x: (relu(x), x), lambda x, gradient: (gate(x, gradient),))

jax.config.update("jax_num_cpu_devices", 4)
place = "GPUs" if jax.default_backend() == "gpu" else "simulated devices"
if jax.default_backend() == "cpu":
    os.environ["FERROCUTE_SIMULATE"] = "1"
mesh = jax.make_mesh((jax.device_count(),), ("batch",))


@jax.shard_map(mesh=mesh, in_specs=(P(), P("batch")), out_specs=P())
def loss(weights, x):
    """Each device sees all the weights and its own rows of `x`."""
    return jax.lax.psum(relu(cutlass.ops.gemm(x, weights)).sum(dtype=jnp.float32), "batch")


def plain_loss(weights, x):
    return jax.nn.relu(x @ weights).sum(dtype=jnp.float32)


# Small integers keep every sum exact.
random = np.random.default_rng(0)
weights = random.integers(-2, 3, (32, 64)).astype(np.float16)
x = random.integers(-2, 3, (16 * mesh.size, 32)).astype(np.float16)
expected = jax.value_and_grad(plain_loss)(weights, x)

weights = jax.device_put(weights, NamedSharding(mesh, P()))
x = jax.device_put(x, NamedSharding(mesh, P("batch")))
step = jax.jit(jax.value_and_grad(loss)).lower(weights, x).compile()

assert "all-gather" not in step.as_text()
jax.tree.map(np.testing.assert_array_equal, step(weights, x), expected)
print(f"On {mesh.size} {place}, the loss and its gradient match plain JAX, with no all-gather")
