# The toolchain for Windows x64 from Linux: Clang, with MinGW-w64's headers and libraries.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(triple x86_64-w64-mingw32)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
foreach(language ASM C CXX)
  set(CMAKE_${language}_COMPILER_TARGET ${triple})
endforeach()
set(CMAKE_RC_COMPILER ${triple}-windres)
find_program(CMAKE_OBJDUMP ${triple}-objdump REQUIRED)
find_program(CMAKE_STRIP ${triple}-strip REQUIRED)
# GNU's take minutes over an object with many sections.
find_program(CMAKE_AR llvm-ar-22 REQUIRED)
find_program(CMAKE_RANLIB llvm-ranlib-22 REQUIRED)

# This libstdc++ was built by GCC, whose thread-local variables are emulated.
set(CMAKE_CXX_FLAGS_INIT -femulated-tls)
# With the C++ runtime inside each file, a plugin needs no DLL but the system's.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static -pthread -Wl,--no-insert-timestamp")
endforeach()

list(APPEND CMAKE_FIND_ROOT_PATH /usr/${triple})
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} /usr/${triple}/lib/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
