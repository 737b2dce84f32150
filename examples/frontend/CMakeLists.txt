# After `make install PREFIX=DIR`: cmake -S examples/frontend -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(frontend CXX)
find_package(hipdnn_go REQUIRED)
add_executable(frontend frontend.cpp)
target_link_libraries(frontend PRIVATE hipdnn_go::frontend)
