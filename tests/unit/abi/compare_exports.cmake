# Fails unless LIBRARY exports exactly what REFERENCE does, graphics interoperation apart.

foreach(file LIBRARY REFERENCE)
  execute_process(COMMAND ${NM} --dynamic --defined-only ${${file}} OUTPUT_VARIABLE table
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^ \n]+\n" ${file}_symbols "${table}")
endforeach()

set(missing ${REFERENCE_symbols})
set(surplus ${LIBRARY_symbols})
list(REMOVE_ITEM missing ${LIBRARY_symbols})
list(FILTER missing EXCLUDE REGEX "GL|VDPAU")
list(REMOVE_ITEM surplus ${REFERENCE_symbols})
if(missing OR surplus OR NOT LIBRARY_symbols)
  message(FATAL_ERROR "missing: ${missing}\nsurplus: ${surplus}")
endif()
