# The CPU backend: only the kernels are compiled for each variant.
file(GLOB cpu_sources CONFIGURE_DEPENDS src/backends/cpu/*.cpp)
file(GLOB cpu_kernels CONFIGURE_DEPENDS src/backends/cpu/kernels/*.cpp)
add_library(quern_cpu OBJECT ${cpu_sources})
target_link_libraries(quern_cpu PRIVATE quern_kit)
if(NOT EMSCRIPTEN) # a plugin of the tests links all objects but this one's
  set_source_files_properties(src/backends/cpu/plugin.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# quern_cpu_kernels(TARGET VARIANT flag...)
function(quern_cpu_kernels target variant)
  target_sources(${target} PRIVATE ${cpu_kernels} $<TARGET_OBJECTS:quern_cpu>)
  target_compile_definitions(${target} PRIVATE QUERN_CPU_VARIANT="${variant}"
                             QUERN_SIMD_HEADER="backends/cpu/simd/${variant}.h")
  target_compile_options(${target} PRIVATE ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports the undefined vectors inside its own AVX-512 intrinsics.
    target_compile_options(${target} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    target_compile_options(${target} PRIVATE -fno-schedule-insns) # it hoists loads until the sums spill
  endif()
endfunction()
