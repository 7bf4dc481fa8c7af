# The example, and beside it a Python generator, a library that keeps Halide's back end and one with no D3D12 kernels.
cmake_minimum_required(VERSION 3.28)
project(libraries CXX)

find_package(Python 3 REQUIRED COMPONENTS Interpreter)
add_subdirectory(../../../examples/cmake example)

find_package(Halide REQUIRED COMPONENTS Python)
find_package(Sylvite REQUIRED)
find_package(Sylvite REQUIRED)

set(windows TARGETS x86-64-windows USE_RUNTIME blur.runtime)
add_halide_library(stock FROM blur_generator GENERATOR blur ${windows} FEATURES d3d12compute)

add_halide_generator(ramp_generator SOURCES ramp_generator.py)
add_halide_library(ramp FROM ramp_generator ${windows} FEATURES d3d12compute)
sylvite_use(ramp OPTIONS -O1 --rules "${RULES}")
add_dependencies(libraries stock ramp)

add_halide_library(for_opencl FROM blur_generator GENERATOR blur ${windows} FEATURES opencl)
sylvite_use(for_opencl)
