# A Halide library whose Direct3D 12 kernels Sylvite compiles. docs/halide.md says how to build it.
cmake_minimum_required(VERSION 3.28)
project(blur CXX)

set(BLUR_OPTIONS "-O2" CACHE STRING "Sylvite's options, as a list")

find_package(Halide REQUIRED)
find_package(Sylvite REQUIRED)

add_halide_generator(blur_generator SOURCES blur_generator.cpp)
add_halide_library(blur FROM blur_generator TARGETS x86-64-windows FEATURES d3d12compute)
sylvite_use(blur OPTIONS ${BLUR_OPTIONS})

# A library that is cross-compiled is built only if something needs it.
add_custom_target(libraries ALL)
add_dependencies(libraries blur)
