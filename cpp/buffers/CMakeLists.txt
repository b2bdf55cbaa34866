add_library(rlctl_buffers INTERFACE)
