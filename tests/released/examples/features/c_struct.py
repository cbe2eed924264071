"""A C struct as an argument. Given a folder, this exports the function for `c_struct.cpp`."""

import ctypes
import sys

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute


class Image(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.POINTER(ctypes.c_float)),
        ("shape", ctypes.c_int32 * 2),
        ("pitch", ctypes.c_int64),
        ("gain", ctypes.c_float),
    )


@cute.kernel
def brighten_kernel(pixels: cute.Tensor, gain: cutlass.Float32):
    pixels[cute.arch.block_idx()[0], cute.arch.thread_idx()[0]] *= gain


@cute.jit
def brighten(image: Image):
    pixels = cute.make_tensor(image.pixels, cute.make_layout(image.shape, stride=(image.pitch, 1)))
    brighten_kernel(pixels, image.gain).launch(grid=image.shape[0], block=image.shape[1])


def main(device: str) -> None:
    x = torch.ones(3, 8, device=device)
    brighten(Image(ctypes.cast(x.data_ptr(), ctypes.POINTER(ctypes.c_float)), (3, 5), 8, 2.0))
    assert x.tolist() == [[2] * 5 + [1] * 3] * 3
    for folder in sys.argv[1:]:
        cute.compile(brighten, Image()).export_to_c(folder, "brighten")


if __name__ == "__main__":
    run(main)
