# The buffers' C++ under the address and undefined-behaviour sanitizers. tests/native/run builds it.
cmake_minimum_required(VERSION 3.18)
project(rlctl_native_tests LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -O1 -g1 -Wall -Wextra -Werror -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})
include_directories(../../cpp)
add_subdirectory(../../cpp/buffers buffers)

add_executable(native_tests main.cpp fuzz_files.cpp test_numbers.cpp test_replay.cpp
               test_rollout.cpp)
target_link_libraries(native_tests PRIVATE rlctl_buffers)
