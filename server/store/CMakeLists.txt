add_library(gpurun_store STATIC records.cc sqlite_store.cc)
target_link_libraries(gpurun_store PUBLIC gpurun_server_support
                      PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
