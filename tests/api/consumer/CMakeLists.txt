cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C)

find_package(quern 0.1 REQUIRED)
add_executable(complete complete.c)
target_link_libraries(complete PRIVATE quern::quern)
