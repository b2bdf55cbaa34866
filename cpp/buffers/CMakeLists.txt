file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rlctl_buffers STATIC ${sources})
# Fused multiply-adds round differently, and a seed must give the same draws on every processor.
target_compile_options(rlctl_buffers PRIVATE -ffp-contract=off -fno-trapping-math)
