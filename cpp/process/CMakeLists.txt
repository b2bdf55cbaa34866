add_library(rlctl_process STATIC family.cpp watchdog.cpp)
