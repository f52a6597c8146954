# The shared library, which holds every layer and shows only the C API, and the program that uses it.
add_library(quern SHARED ${api_sources})
add_library(quern::quern ALIAS quern)
target_include_directories(quern PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(quern PRIVATE ${api_layers})
quern_export_only(quern ${PROJECT_SOURCE_DIR}/src/api/exports.map)
set_target_properties(quern PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

quern_sources(cli_sources cli)
add_executable(quern_cli ${cli_sources})
target_link_libraries(quern_cli PRIVATE
  quern_server quern_client quern::quern CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::utf8proc)
target_link_options(quern_cli PRIVATE ${quern_drop_unused})
set_target_properties(quern_cli PROPERTIES OUTPUT_NAME quern BUILD_RPATH_USE_ORIGIN ON)
# Optimising CLI11 takes longer than compiling the rest of the program, and gains nothing.
set_source_files_properties(src/cli/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/windows.cmake)
endif()

if(QUERN_BUILD_TESTS)
  quern_tests(api quern::quern quern_formats)
  set_target_properties(api_test PROPERTIES QUERN_PLAIN OFF) # it holds the code of graph.hpp
  # It names the public quern::Error, and its neighbours the library's own.
  set_source_files_properties(tests/api/graph_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
