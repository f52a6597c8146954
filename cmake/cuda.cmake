# The CUDA backend, where there is a toolkit. The sanitizers cannot see into it.
set(QUERN_CUDA_ARCHITECTURES "75;80;90a" CACHE STRING "GPU architectures to build for; empty for no CUDA backend")
find_package(CUDAToolkit 12.3 QUIET)
if(QUERN_SANITIZE OR NOT QUERN_CUDA_ARCHITECTURES OR NOT CUDAToolkit_FOUND)
  message(STATUS "The CUDA backend is not built")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_ARCHITECTURES OFF) # this CMake does not know 90a
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # which older CMakes do not know that nvcc takes
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(GLOB cuda_kernels CONFIGURE_DEPENDS src/backends/cuda/kernels/*.cu)
add_library(quern_cuda_kernels OBJECT ${cuda_kernels})
target_include_directories(quern_cuda_kernels PRIVATE src)
set(flags --extended-lambda --expt-relaxed-constexpr -Xcompiler=-fvisibility=hidden)
foreach(architecture IN LISTS QUERN_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
if(80 IN_LIST QUERN_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode=arch=compute_80,code=compute_80) # which a driver compiles for later GPUs
endif()
if(QUERN_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()
set_target_properties(quern_cuda_kernels PROPERTIES COMPILE_OPTIONS "${flags}")

file(GLOB cuda_sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
quern_plugin(cuda ${cuda_sources} $<TARGET_OBJECTS:quern_cuda_kernels>)
target_link_libraries(quern-cuda PRIVATE CUDA::cudart_static)
set_target_properties(quern-cuda PROPERTIES LINKER_LANGUAGE CXX)
