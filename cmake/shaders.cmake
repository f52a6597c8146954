# Compiles the Slang kernels, and embeds them in the libraries quern_spirv and quern_wgsl.
find_program(QUERN_SLANGC slangc HINTS ${PROJECT_SOURCE_DIR}/build/slang/slangtorch/bin $ENV{VULKAN_SDK}/bin)
if(NOT QUERN_SLANGC OR QUERN_SANITIZE MATCHES "thread|fuzzer")
  return()
endif()

# quern_compile_shader(TARGET NAME SOURCE option...)
macro(quern_compile_shader target name source)
  set(stem ${PROJECT_BINARY_DIR}/${target}/${name})
  # The silenced warnings: a binding has several views; Slang lists capabilities that it does not emit; and a
  # macro that is not defined counts as 0.
  add_custom_command(
    OUTPUT ${stem}.h
    COMMAND ${QUERN_SLANGC} ${PROJECT_SOURCE_DIR}/src/backends/shaders/slang/${source}.slang ${ARGN} -O0 -g0
            -target ${target} -warnings-as-errors all -warnings-disable 39001,41012,15205
            -source-embed-name ${name} -o ${stem}.h -depfile ${stem}.d
    DEPFILE ${stem}.d
    COMMENT "Compiling the shader ${name} to ${target}")
  list(APPEND ${target}_files ${stem}.h)
  string(APPEND ${target}_includes "#include \"${name}.h\"\n")
  string(APPEND ${target}_entries "{\"${name}\", ${name}},\n")
endmacro()

# quern_vulkan_shader(NAME SOURCE SPIRV_VERSION [-Dmacro...])
macro(quern_vulkan_shader name source version)
  quern_compile_shader(spirv ${name} ${source} ${ARGN} -profile spirv_${version} -source-embed-style u32)
endmacro()

# quern_shader(NAME SOURCE [-Dmacro...]): for WebGPU too.
macro(quern_shader name source)
  quern_vulkan_shader(${name} ${source} 1_3 ${ARGN})
  quern_compile_shader(wgsl ${name} ${source} ${ARGN} -DWGSL=1 -source-embed-style text)
endmacro()

# quern_weight_shader(NAME SOURCE [-Dmacro...]): with a twin for the formats that are not plain.
macro(quern_weight_shader name source)
  quern_shader(${name} ${source} ${ARGN})
  quern_shader(${name}_fields ${source} ${ARGN} -DFIELDS=1)
endmacro()

# quern_sized_shader(SOURCE MxNxK...)
macro(quern_sized_shader source)
  foreach(size ${ARGN})
    string(REGEX REPLACE "(.*)x(.*)x(.*)" "-DSIZE_M=\\1;-DSIZE_N=\\2;-DSIZE_K=\\3" size_macros ${size})
    quern_vulkan_shader(${source}_${size} ${source} 1_6 ${size_macros})
    if("${source}" STREQUAL "multiply_matrices")
      quern_vulkan_shader(${source}_${size}_fields ${source} 1_6 ${size_macros} -DFIELDS=1)
    endif()
  endforeach()
endmacro()

# The simple tier
foreach(source attend_rows causal_conv depthwise elements gated_delta gather merge_splits mix_experts normalise
               reduce rope rotations sort_experts take top_k windows write_cache)
  quern_shader(${source} ${source})
endforeach()
quern_weight_shader(multiply_rows multiply_rows)
quern_weight_shader(multiply_tiles multiply_tiles)
quern_weight_shader(gather_packed gather -DPACKED=1)

# The subgroup tier
foreach(source attend_rows normalise reduce)
  quern_shader(${source}_subgroup ${source} -DSUBGROUP=1)
endforeach()
foreach(source halve quantise)
  quern_shader(${source} ${source})
endforeach()
quern_weight_shader(multiply_integers multiply_integers)
quern_weight_shader(multiply_rows_dot multiply_rows -DDOT=1)
quern_weight_shader(multiply_tiles_f16 multiply_tiles -DF16=1)

# The matrix tier
quern_vulkan_shader(expand expand 1_3)
quern_vulkan_shader(expand_fields expand 1_3 -DFIELDS=1)
foreach(source attend_matrices multiply_matrices)
  quern_sized_shader(${source} 16x16x16 8x16x16 8x8x16 8x8x8)
endforeach()
quern_sized_shader(attend_tensors 64x64x64 64x64x128)
quern_sized_shader(multiply_tensors 64x128x64)

# quern_embed_shaders(TARGET TYPE)
function(quern_embed_shaders target type)
  set(includes ${${target}_includes})
  set(entries ${${target}_entries})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${target}/code.cpp CONTENT [[
#include "backends/shaders/code.h"
namespace quern::shaders {
namespace {
@includes@
const @type@ codes[] = {@entries@};
}
std::span<const @type@> all_@target@() { return codes; }
}
]] @ONLY)
  add_library(quern_${target} STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${target}/code.cpp ${${target}_files})
  target_include_directories(quern_${target} PRIVATE src)
  set_target_properties(quern_${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
endfunction()

quern_embed_shaders(spirv Code)
quern_embed_shaders(wgsl Text)
quern_layer(backends/shaders USES kit reference)
