# After `make install PREFIX=DIR`: cmake -S examples/library -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(convolution C)
find_package(hipdnn_go REQUIRED)
add_executable(convolution convolution.c)
target_link_libraries(convolution PRIVATE hipdnn_go::hipdnn_go)
