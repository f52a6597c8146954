cmake_minimum_required(VERSION 3.16)
project(keywords LANGUAGES CXX)

find_package(quern 0.1 REQUIRED)
add_executable(keywords keywords.cpp)
target_compile_features(keywords PRIVATE cxx_std_17)
target_link_libraries(keywords PRIVATE quern::quern)
