cmake_minimum_required(VERSION 3.20)
project(act LANGUAGES CXX)

find_package(Torch REQUIRED)

add_executable(act act.cpp)
target_compile_features(act PRIVATE cxx_std_20)
target_link_libraries(act PRIVATE ${TORCH_LIBRARIES})
