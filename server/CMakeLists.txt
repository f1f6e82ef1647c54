add_subdirectory(softgpu)
add_subdirectory(link)
add_subdirectory(daemon)
add_subdirectory(worker)
