cmake_minimum_required(VERSION 3.16)
project(quern-example LANGUAGES C)

# A backend takes only the header. It does not link to the library.
find_package(quern 0.1 REQUIRED)
add_library(quern-example MODULE example.c)
set_target_properties(quern-example PROPERTIES PREFIX "")
target_include_directories(quern-example PRIVATE $<TARGET_PROPERTY:quern::quern,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(quern-example PRIVATE m)
