# Defines the targets hipdnn_go::hipdnn_go for C and hipdnn_go::frontend for C++. The installation may be moved as a whole.
get_filename_component(_hipdnn_go "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET hipdnn_go::hipdnn_go)
  add_library(hipdnn_go::hipdnn_go SHARED IMPORTED)
  set_target_properties(hipdnn_go::hipdnn_go PROPERTIES
    IMPORTED_LOCATION "${_hipdnn_go}/lib/libhipdnn_go.so"
    IMPORTED_SONAME libhipdnn_go.so
    INTERFACE_INCLUDE_DIRECTORIES "${_hipdnn_go}/include")
  add_library(hipdnn_go::frontend INTERFACE IMPORTED)
  set_target_properties(hipdnn_go::frontend PROPERTIES
    INTERFACE_LINK_LIBRARIES hipdnn_go::hipdnn_go
    INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()
unset(_hipdnn_go)
