# Compiles the Slang kernels to SPIR-V, and embeds them in the library quern_spirv.
set(spirv_folder ${PROJECT_BINARY_DIR}/spirv)
file(MAKE_DIRECTORY ${spirv_folder})
set(spirv_files "")
set(spirv_includes "")
set(spirv_entries "")

# quern_shader(NAME SOURCE SPIRV_VERSION [macro...])
macro(quern_shader name source version)
  set(macros ${ARGN})
  list(TRANSFORM macros PREPEND -D)
  # The silenced warnings: a binding has several views; Slang lists capabilities that it does not emit; and a
  # macro that is not defined counts as 0.
  add_custom_command(
    OUTPUT ${spirv_folder}/${name}.h
    COMMAND ${QUERN_SLANGC} ${PROJECT_SOURCE_DIR}/src/backends/shaders/slang/${source}.slang ${macros} -O0 -g0
            -target spirv -profile spirv_${version} -warnings-as-errors all -warnings-disable 39001,41012,15205
            -source-embed-style u32 -source-embed-name ${name} -o ${spirv_folder}/${name}.h
            -depfile ${spirv_folder}/${name}.d
    DEPFILE ${spirv_folder}/${name}.d
    COMMENT "Compiling the shader ${name}")
  list(APPEND spirv_files ${spirv_folder}/${name}.h)
  string(APPEND spirv_includes "#include \"${name}.h\"\n")
  string(APPEND spirv_entries "{\"${name}\", ${name}},\n")
endmacro()

# quern_sized_shader(SOURCE MxNxK...)
macro(quern_sized_shader source)
  foreach(size ${ARGN})
    string(REGEX REPLACE "(.*)x(.*)x(.*)" "SIZE_M=\\1;SIZE_N=\\2;SIZE_K=\\3" size_macros ${size})
    quern_shader(${source}_${size} ${source} 1_6 ${size_macros})
  endforeach()
endmacro()

# The simple tier
foreach(source attend_rows depthwise elements gather merge_splits multiply_rows multiply_tiles normalise reduce
               rope rotations take top_k windows write_cache)
  quern_shader(${source} ${source} 1_3)
endforeach()
quern_shader(gather_packed gather 1_3 PACKED=1)

# The subgroup tier
foreach(source attend_rows normalise reduce)
  quern_shader(${source}_subgroup ${source} 1_3 SUBGROUP=1)
endforeach()
foreach(source halve multiply_integers quantise)
  quern_shader(${source} ${source} 1_3)
endforeach()
quern_shader(multiply_rows_dot multiply_rows 1_3 DOT=1)
quern_shader(multiply_tiles_f16 multiply_tiles 1_3 F16=1)

# The matrix tier
quern_shader(expand expand 1_3)
foreach(source attend_matrices multiply_matrices)
  quern_sized_shader(${source} 16x16x16 8x16x16 8x8x16 8x8x8)
endforeach()
quern_sized_shader(attend_tensors 64x64x64 64x64x128)
quern_sized_shader(multiply_tensors 64x128x64)

file(CONFIGURE OUTPUT ${spirv_folder}/code.cpp CONTENT [[
#include "backends/shaders/code.h"
namespace quern::shaders {
namespace {
@spirv_includes@
const Code codes[] = {@spirv_entries@};
}
std::span<const Code> all_spirv() { return codes; }
}
]] @ONLY)
add_library(quern_spirv STATIC ${spirv_folder}/code.cpp ${spirv_files})
target_include_directories(quern_spirv PRIVATE src)
set_target_properties(quern_spirv PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
