cmake_minimum_required(VERSION 3.13)
project(pinmalloc-example C)

find_package(pinmalloc 0.1 REQUIRED COMPONENTS cache)

add_executable(listen listen.c)
target_compile_definitions(listen PRIVATE HAVE_PINMALLOC)
target_link_libraries(listen PRIVATE pinmalloc::pinmalloc)

add_executable(count count.c)
target_link_libraries(count PRIVATE pinmalloc::cache)
