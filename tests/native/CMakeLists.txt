# The buffers and the recurrence under the address and undefined-behaviour sanitizers. See `run`.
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

add_executable(native_tests main.cpp fuzz_files.cpp test_numbers.cpp test_recurrence.cpp
               test_replay.cpp test_rollout.cpp)
set_source_files_properties(test_recurrence.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(native_tests PRIVATE rlctl_buffers)
