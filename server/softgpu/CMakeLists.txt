add_subdirectory(ptx)
