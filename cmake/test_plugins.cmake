# Plugins that only the tests load, and the tests that load plugins.
set(test_plugins ${PROJECT_BINARY_DIR}/tests/plugins)

quern_module(quern-other-abi ${test_plugins} tests/runtime/odd_plugin.cpp)
add_library(quern-absent SHARED tests/runtime/odd_plugin.cpp)
target_include_directories(quern-absent PRIVATE include)
set_target_properties(quern-absent PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${test_plugins}/absent)
quern_module(quern-needy ${test_plugins} tests/runtime/odd_plugin.cpp)
target_link_libraries(quern-needy PRIVATE -Wl,--no-as-needed quern-absent)
set_target_properties(quern-needy PROPERTIES SKIP_BUILD_RPATH ON)

quern_module(quern-wrong ${test_plugins}/wrong tests/check/wrong_plugin.cpp)
add_dependencies(check_test quern-wrong)

# It links the baseline variant's objects, all but the one that makes them a plugin.
quern_module(quern-gpu ${test_plugins}/gpu tests/runtime/gpu_plugin.cpp $<TARGET_OBJECTS:quern-cpu-baseline>
             "$<FILTER:$<TARGET_OBJECTS:quern_cpu>,EXCLUDE,/plugin[.]cpp>")
add_dependencies(quern-gpu quern-cpu-baseline)
add_dependencies(api_test quern-gpu quern_plugins)
add_dependencies(runtime_test quern-gpu)

if(TARGET remote_test)
  target_link_libraries(remote_test PRIVATE quern_runtime)
  add_dependencies(remote_test quern_plugins)
endif()

quern_tests(backends quern_kit)
target_sources(backends_test PRIVATE src/backends/cpu/executor.cpp src/backends/cpu/team.cpp)
add_dependencies(runtime_test quern-other-abi quern-needy)
foreach(test backends_test runtime_test engine_test check_test)
  target_link_libraries(${test} PRIVATE quern_check)
  add_dependencies(${test} quern_plugins)
endforeach()

# On SIMDe: each x86 variant that this processor lacks, and always one. Under the sanitizers they would take too long.
if(TARGET quern-cpu-avx2 AND NOT QUERN_SANITIZE)
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
  get_property(foreign GLOBAL PROPERTY QUERN_FOREIGN_VARIANTS)
  list(REMOVE_ITEM foreign amx)
  foreach(variant amx ${foreign})
    set(target quern-emulated-${variant})
    quern_module(${target} ${test_plugins}/${variant})
    quern_cpu_kernels(${target} ${variant} -O1 -Wno-psabi)
    target_include_directories(${target} BEFORE PRIVATE tests/backends/emulated)
    target_include_directories(${target} SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
    add_dependencies(backends_test ${target})
    if(variant IN_LIST foreign) # for the linter, one says all that the others would
      set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
  endforeach()
endif()

# ThreadSanitizer gets only the tests that share things between threads, and only one CPU variant.
if(QUERN_SANITIZE STREQUAL "thread")
  add_executable(threads_test tests/api/graph_threads_test.cpp tests/api/batch_threads_test.cpp tests/api/speech_threads_test.cpp
                              tests/backends/cpu_executor_test.cpp
                              src/backends/cpu/executor.cpp src/backends/cpu/team.cpp)
  target_link_libraries(threads_test PRIVATE quern::quern quern_formats quern_kit GTest::gmock GTest::gtest_main)
  target_include_directories(threads_test PRIVATE tests)
  add_dependencies(threads_test quern-cpu-baseline quern-reference)
  set_target_properties(quern_check quern_chat quern_jinja quern_hub quern_import quern_convert quern_adapt quern_image
                        quern_vision PROPERTIES QUERN_PLAIN ON) # these tests do not reach them
  # These make values that nothing changes afterwards, or that one thread owns.
  set_target_properties(quern_ir quern_models quern_quant quern_grammar PROPERTIES QUERN_PLAIN ON)
endif()
