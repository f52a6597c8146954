# quern_layer(FOLDER [USES layer...] [LIBRARIES target...])
#
# Makes the static library quern_<name> of the sources in src/FOLDER, where <name> is the folder's last part.
# Of tests/FOLDER, the *_test.cpp files become the program <name>_test, and each *_tool.cpp becomes a program
# of its own, for the Python tests to drive.
function(quern_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.cpp src/${folder}/*.h)
  add_library(quern_${name} STATIC ${sources})
  set_target_properties(quern_${name} PROPERTIES LINKER_LANGUAGE CXX)
  list(TRANSFORM arg_USES PREPEND quern_)
  target_link_libraries(quern_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  target_include_directories(quern_${name} PUBLIC src include)
  if(QUERN_BUILD_TESTS)
    quern_tests(${folder} quern_${name})
  endif()
endfunction()

# quern_tests(FOLDER target...)
function(quern_tests folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB tests CONFIGURE_DEPENDS tests/${folder}/*_test.cpp)
  if(tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
    target_include_directories(${name}_test PRIVATE tests)
    target_compile_options(${name}_test PRIVATE -O0) # halves the build; the code under test is optimised
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                         PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=
                                    ENVIRONMENT_MODIFICATION VK_DRIVER_FILES=set:/dev/null)
  endif()
  file(GLOB tools CONFIGURE_DEPENDS tests/${folder}/*_tool.cpp)
  foreach(source IN LISTS tools)
    cmake_path(GET source STEM tool)
    add_executable(${tool} ${source})
    target_link_libraries(${tool} PRIVATE ${ARGN})
    target_include_directories(${tool} PRIVATE tests)
    target_compile_options(${tool} PRIVATE -O0)
    set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  endforeach()
endfunction()
