cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES CXX)

find_package(axfuse 0.1 REQUIRED)
add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE axfuse::axfuse)
