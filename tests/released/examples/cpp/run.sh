#!/bin/sh
# Links call_gemm.cpp with a bundle (.o or .so) and with TVM-FFI, and runs it.
# PYTHON names an interpreter that has apache-tvm-ffi, whose headers and library are used.
set -eu
bundle=$(realpath "${1:?usage: run.sh BUNDLE}")
ffi=$("${PYTHON:-python3}" -c '
from importlib.metadata import distribution
print(distribution("apache-tvm-ffi").locate_file("tvm_ffi"))')
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

${CXX:-c++} -std=c++17 -I"$ffi/include" "$(dirname "$0")/call_gemm.cpp" "$bundle" \
    -L"$ffi/lib" -Wl,-rpath,"$ffi/lib" -ltvm_ffi -ldl -o "$folder/call_gemm"
"$folder/call_gemm"
