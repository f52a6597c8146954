# The toolchain of the presets web and web64. It installs what is missing, and only into build/.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH quern_root)
execute_process(COMMAND ${quern_root}/scripts/install-web-tools COMMAND_ERROR_IS_FATAL ANY)
file(GLOB platform ${quern_root}/build/emscripten/lib/emscripten-*/cmake/Modules/Platform/Emscripten.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR ${quern_root}/build/emscripten/bin/node CACHE FILEPATH "")
include(${platform})
