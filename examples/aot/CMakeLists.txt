# Three ways to package a graph, each with its device code embedded and external:
#
#   standalone_*   an executable that holds the graph
#   libvector_*    a shared library with a C API, which library_* loads with dlopen
#   client_*       an executable that links that library
#
#   cmake -B build -DARCHS=gfx942,host && cmake --build build && build/client_external
cmake_minimum_required(VERSION 3.17)
project(aot_examples C)

set(ARCHS host CACHE STRING "Chips to compile for")
set(GENERATED "" CACHE PATH "What hipdnnc --emit c wrote on another machine; if empty, hipdnnc runs here")
if(NOT GENERATED)
  find_program(HIPDNNC hipdnnc REQUIRED)
  set(GENERATED "${CMAKE_CURRENT_BINARY_DIR}/generated")
  set(graph "${CMAKE_CURRENT_SOURCE_DIR}/vector_sum.json")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${graph}")
  execute_process(COMMAND "${HIPDNNC}" compile "${graph}" --arch "${ARCHS}" --emit c -o "${GENERATED}" RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "hipdnnc failed")
  endif()
endif()
include("${GENERATED}/vector_sum.cmake")

foreach(code embedded external)
  set(option "")
  if(code STREQUAL external)
    set(option EXTERNAL)
  endif()

  add_executable(standalone_${code} src/standalone.c)
  vector_sum_add_to(standalone_${code} ${option})

  add_library(vector_${code} SHARED src/vector.c)
  set_target_properties(vector_${code} PROPERTIES C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY lib)
  vector_sum_add_to(vector_${code} ${option})

  add_executable(library_${code} src/client.c)
  target_compile_definitions(library_${code} PRIVATE LIBRARY_PATH="$<TARGET_FILE:vector_${code}>")
  target_link_libraries(library_${code} PRIVATE ${CMAKE_DL_LIBS})

  add_executable(client_${code} src/client.c)
  target_link_libraries(client_${code} PRIVATE vector_${code})
endforeach()
