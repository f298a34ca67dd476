# SPDX-License-Identifier: MIT
cmake_minimum_required(VERSION 3.16)
project(outside C CXX)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(libaccel 0.1 REQUIRED)

add_executable(c-static main.c)
target_link_libraries(c-static PRIVATE libaccel::accel_static)
accel_add_kernels(c-static triple.kernel OPTIONS ${KERNELC_FLAGS})

add_executable(cxx-shared main.cpp)
target_link_libraries(cxx-shared PRIVATE libaccel::accel)
accel_add_kernels(cxx-shared triple.kernel OPTIONS ${KERNELC_FLAGS})
