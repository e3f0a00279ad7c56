cmake_minimum_required(VERSION 3.20)
project(signals C CXX)

find_package(TDSL 0.1 REQUIRED)
tdsl_add_library(signals SOURCES signals.tdsl IMPORT_DIRECTORIES modules)

add_executable(app main.cc)
target_link_libraries(app PRIVATE signals)

add_executable(c_app main.c)
target_link_libraries(c_app PRIVATE signals)
