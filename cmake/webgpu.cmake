# The native WebGPU backend, where there are wgpu-native and the Slang compiler. That library goes beside it.
find_path(QUERN_WGPU_HEADERS wgpu.h HINTS ${PROJECT_SOURCE_DIR}/build/wgpu/include PATH_SUFFIXES webgpu)
find_library(QUERN_WGPU wgpu_native HINTS ${PROJECT_SOURCE_DIR}/build/wgpu/lib)
if(NOT QUERN_WGPU_HEADERS OR NOT QUERN_WGPU OR NOT TARGET quern_shaders)
  message(STATUS "The WebGPU backend is not built")
  return()
endif()

file(COPY ${QUERN_WGPU} DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/quern)

file(GLOB webgpu_sources CONFIGURE_DEPENDS src/backends/webgpu/*.cpp src/backends/webgpu/native/*.cpp)
quern_plugin(webgpu ${webgpu_sources})
target_include_directories(quern-webgpu SYSTEM PRIVATE ${QUERN_WGPU_HEADERS})
target_link_directories(quern-webgpu PRIVATE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/quern)
target_link_libraries(quern-webgpu PRIVATE quern_shaders quern_wgsl wgpu_native)
set_target_properties(quern-webgpu PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${quern_own_folder})
