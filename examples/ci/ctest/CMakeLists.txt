# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# CTest, with a fabric for each test. nohca must be in PATH, or its archive's directory in CMAKE_PREFIX_PATH.
cmake_minimum_required(VERSION 3.18)
project(rdma-tests C)
enable_testing()
find_package(nohca REQUIRED)

add_executable(count-devices count-devices.c)
target_link_libraries(count-devices ibverbs)
nohca_add_test(NAME two-devices DEVICES 2 COMMAND count-devices 2)

# These may run side by side, though they take the same port.
set(ping "rping -s -C 10 & sleep 1 && rping -c -a 127.0.0.1 -C 10 -V && wait $!")
nohca_add_test(NAME ping COMMAND sh -c ${ping})
nohca_add_test(NAME ping-with-loss FAULTS "loss 5%" "duplicate 5%" COMMAND sh -c ${ping})
