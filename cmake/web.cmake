# The browser's modules: the library, its plugins and src/web, linked once for each kind of browser. Everything
# is compiled for threads, which costs nothing in a module that is linked without them.
add_library(quern_api OBJECT ${api_sources})
target_link_libraries(quern_api PUBLIC ${api_layers})
quern_layer(web USES api client)

# quern_linked_plugin(TARGET NAME source...)
function(quern_linked_plugin target name)
  add_library(${target} STATIC ${ARGN})
  target_link_libraries(${target} PUBLIC quern_kit)
  target_compile_definitions(${target} PRIVATE quern_plugin_entry=quern_${name}_entry)
endfunction()

quern_linked_plugin(quern-reference reference src/backends/reference/plugin.cpp)
target_link_libraries(quern-reference PUBLIC quern_reference)
file(GLOB webgpu_sources CONFIGURE_DEPENDS src/backends/webgpu/*.cpp src/backends/webgpu/browser/*.cpp)
quern_linked_plugin(quern-webgpu webgpu ${webgpu_sources})
target_link_libraries(quern-webgpu PUBLIC quern_shaders quern_wgsl)
target_compile_definitions(quern_cpu PRIVATE quern_plugin_entry=quern_cpu_entry)
foreach(variant simd128 relaxed)
  quern_linked_plugin(quern-cpu-${variant} cpu)
  quern_cpu_kernels(quern-cpu-${variant} ${variant} -O2)
endforeach()
target_compile_options(quern-cpu-relaxed PRIVATE -mrelaxed-simd)

if(quern_is_short)
  set(site ${PROJECT_BINARY_DIR}/site)
  set(link_level -O1) # without Binaryen's passes
else()
  set(site ${PROJECT_SOURCE_DIR}/build/web/site)
  set(link_level -O2) # at higher levels the linker would shorten the names that the package looks for
endif()
set(imports ${PROJECT_SOURCE_DIR}/src/web/imports.js)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.c CONTENT "")

# quern_web_module(NAME VARIANT): the name says whether it has threads.
function(quern_web_module name variant)
  add_executable(quern-${name} ${PROJECT_BINARY_DIR}/empty.c)
  target_link_libraries(quern-${name} PRIVATE quern_web quern_api quern-cpu-${variant} quern-webgpu quern-reference)
  set_target_properties(quern-${name} PROPERTIES LINK_DEPENDS ${imports} EXPORT_COMPILE_COMMANDS OFF
                        RUNTIME_OUTPUT_DIRECTORY ${site}/wasm)
  # After inlining, Binaryen copies constants to each use, where a browser builds a vector in three instructions: that
  # halves a kernel's speed.
  target_link_options(quern-${name} PRIVATE ${link_level} --no-entry -Wno-version-check --js-library=${imports}
    -lworkerfs.js -sEXPORT_ES6 -sENVIRONMENT=web,worker -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=${most_memory}
    -sSTACK_SIZE=2MB
    $<$<NOT:$<BOOL:${quern_is_short}>>:-sBINARYEN_EXTRA_PASSES=--skip-pass=inlining-optimizing>
    -sAUTO_NATIVE_LIBRARIES=0 -sEXPORTED_FUNCTIONS=_quern_call,_quern_allocate,_quern_release
    -sEXPORTED_RUNTIME_METHODS=FS,WORKERFS,wasmMemory)
  if(name MATCHES threads)
    # A worker that is started later would wait for this thread to be idle. `check` has two teams at once.
    target_link_options(quern-${name} PRIVATE -pthread -Wno-pthreads-mem-growth -sPTHREAD_POOL_SIZE_STRICT=2
                        "-sPTHREAD_POOL_SIZE=2*Module.threads-2" -sDEFAULT_PTHREAD_STACK_SIZE=1MB)
  endif()
endfunction()

foreach(kind single threads)
  if(QUERN_MEMORY64)
    set(most_memory 16GB)
    quern_web_module(${kind}-64 relaxed)
  else()
    set(most_memory 4GB)
    quern_web_module(${kind} relaxed)
    quern_web_module(${kind}-simd128 simd128)
  endif()
endforeach()

if(NOT QUERN_MEMORY64)
  set(node_folder ${PROJECT_SOURCE_DIR}/build/emscripten)
  file(GLOB page_files CONFIGURE_DEPENDS web/page/*.css web/page/*.svg)
  add_custom_target(site ALL WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${site}/src ${site}/page
    COMMAND ${node_folder}/bin/node ${node_folder}/lib/node_modules/typescript/bin/tsc --project web --outDir ${site}
    COMMAND ${CMAKE_COMMAND} -E copy web/package.json web/README.md web/page/index.html LICENSE ${site}
    COMMAND ${CMAKE_COMMAND} -E copy ${page_files} ${site}/page)
endif()
