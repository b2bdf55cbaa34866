add_library(rlctl_tape INTERFACE)
