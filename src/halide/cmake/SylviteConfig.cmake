# find_package(Sylvite), written by `sylvite cmake`.
#
# This only finds the program and asks it for the rest, so a new Sylvite brings its own header and functions.

find_program(Sylvite_EXECUTABLE sylvite HINTS [==[@PROGRAM_FOLDER@]==] NO_CMAKE_FIND_ROOT_PATH DOC "The sylvite program")

function(_Sylvite_refresh_files folder)
    execute_process(COMMAND "${Sylvite_EXECUTABLE}" cmake "${folder}/latest" OUTPUT_QUIET RESULT_VARIABLE status)
    set(_Sylvite_status "${status}" PARENT_SCOPE)
    if (NOT status EQUAL 0)
        return()
    endif ()
    # A file that has not changed keeps its time, so that generators are not built again.
    foreach (name IN ITEMS SylviteUse.cmake generator_main.cpp sylvite.h)
        file(COPY_FILE "${folder}/latest/${name}" "${folder}/${name}" ONLY_IF_DIFFERENT)
    endforeach ()
endfunction()

_Sylvite_refresh_files("${CMAKE_BINARY_DIR}/_sylvite")
if (NOT _Sylvite_status EQUAL 0)
    set(Sylvite_FOUND FALSE)
    set(Sylvite_NOT_FOUND_MESSAGE "Cannot run `${Sylvite_EXECUTABLE} cmake`. Set Sylvite_EXECUTABLE to the program.")
    return()
endif ()
if (NOT COMMAND _Halide_compute_generator_cmd)
    set(Sylvite_FOUND FALSE)
    set(Sylvite_NOT_FOUND_MESSAGE "Call find_package(Halide) first. Sylvite needs the CMake helpers of Halide 19 or later.")
    return()
endif ()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${Sylvite_EXECUTABLE}")
include("${CMAKE_BINARY_DIR}/_sylvite/SylviteUse.cmake")
