# Builds ../c/static.c with each of a bundle's libraries. See docs/cmake.md.
cmake_minimum_required(VERSION 3.17)
project(call_bundle C)

set(SIMULATOR "" CACHE FILEPATH "libferrocute_sim.so, to run without a GPU")
add_library(device INTERFACE)
if(SIMULATOR)
  target_compile_definitions(device INTERFACE FERROCUTE_LINK_SIMULATOR)
  target_link_libraries(device INTERFACE "${SIMULATOR}")
else()
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(device INTERFACE CUDA::cuda_driver)
endif()

find_package(elementwise CONFIG REQUIRED)

add_executable(with_static ../c/static.c)
target_link_libraries(with_static PRIVATE elementwise::elementwise device)

add_executable(with_shared ../c/static.c)
target_link_libraries(with_shared PRIVATE elementwise::elementwise_shared device)
