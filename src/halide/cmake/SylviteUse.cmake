# Defines sylvite_use(LIBRARY [OPTIONS ...] [DEPENDS ...]), and the targets Sylvite::Program and Sylvite::Header.
#
# CMake cannot change a command once add_halide_library has made it. So this wraps the function of Halide's that chooses
# the generator's command, and has the command read the library's properties, which sylvite_use may set later.

cmake_minimum_required(VERSION 3.28)

if (NOT TARGET Sylvite::Program)
    add_executable(Sylvite::Program IMPORTED GLOBAL)
    set_property(TARGET Sylvite::Program PROPERTY IMPORTED_LOCATION "${Sylvite_EXECUTABLE}")

    add_library(Sylvite::Header INTERFACE IMPORTED GLOBAL)
    target_include_directories(Sylvite::Header INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
    target_compile_features(Sylvite::Header INTERFACE cxx_std_17)
endif ()

# Each find_package(Halide) defines Halide's function anew. Wrapping a wrapper would lose the original.
function(_Sylvite_wrap_halide)
    set(_Sylvite_is_probing TRUE)
    _Halide_compute_generator_cmd(FROM Sylvite::Program OUT_COMMAND unused OUT_DEPENDS unused)
    if (_Sylvite_is_wrapped)
        return()
    endif ()

    # This runs inside add_halide_library, whose TARGET is the library.
    function(_Halide_compute_generator_cmd)
        if (_Sylvite_is_probing)
            set(_Sylvite_is_wrapped TRUE PARENT_SCOPE)
            return()
        endif ()
        cmake_parse_arguments(PARSE_ARGV 0 ARG "" "FROM;OUT_COMMAND;OUT_DEPENDS" "")
        __Halide_compute_generator_cmd(FROM "${ARG_FROM}" OUT_COMMAND command OUT_DEPENDS depends)
        set_property(GLOBAL PROPERTY "Sylvite_HALIDES_COMMAND_${TARGET}" "${command}")

        # The property is a list of words, which replace the whole of Halide's.
        set(replacement "$<TARGET_GENEX_EVAL:${TARGET},$<TARGET_PROPERTY:${TARGET},Sylvite_COMMAND>>")
        list(TRANSFORM command REPLACE "^.+$" "$<$<NOT:$<BOOL:${replacement}>>:\\0>")
        set("${ARG_OUT_COMMAND}" "${replacement}" ${command} PARENT_SCOPE)
        # Both lists end up among the arguments of add_custom_command, which takes a flag anywhere.
        set("${ARG_OUT_DEPENDS}" ${depends} "$<TARGET_PROPERTY:${TARGET},Sylvite_DEPENDS>" COMMAND_EXPAND_LISTS PARENT_SCOPE)
    endfunction()
endfunction()
_Sylvite_wrap_halide()

# Gives a C++ generator Sylvite's `main` in place of Halide's. Sets `has_main` to whether it now has that.
function(_Sylvite_replace_main generator)
    get_property(has_main TARGET "${generator}" PROPERTY Sylvite_HAS_MAIN)
    get_property(libraries TARGET "${generator}" PROPERTY LINK_LIBRARIES)
    if (NOT has_main AND "Halide::Generator" IN_LIST libraries)
        list(TRANSFORM libraries REPLACE "^Halide::Generator$" "Halide::Halide")
        set_property(TARGET "${generator}" PROPERTY LINK_LIBRARIES ${libraries} ${CMAKE_DL_LIBS})
        set_property(TARGET "${generator}" PROPERTY Sylvite_HAS_MAIN TRUE)
        target_sources("${generator}" PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/generator_main.cpp")
        set(has_main TRUE)
    endif ()
    set(has_main "${has_main}" PARENT_SCOPE)
endfunction()

function(sylvite_use library)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "OPTIONS;DEPENDS")
    if (ARG_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "sylvite_use: write OPTIONS before `${ARG_UNPARSED_ARGUMENTS}`.")
    endif ()
    get_property(command GLOBAL PROPERTY "Sylvite_HALIDES_COMMAND_${library}")
    if (NOT TARGET "${library}" OR NOT command)
        message(FATAL_ERROR "sylvite_use: `${library}` is not a target that add_halide_library has made since "
                "find_package(Sylvite). Call that after each find_package(Halide).")
    endif ()

    # A file of rules or of tuning is an input of the library. The generator runs in the build folder.
    set(options "")
    set(previous "")
    foreach (option IN LISTS ARG_OPTIONS)
        if (previous MATCHES "^--(rules|tuning)$")
            set(option "${previous}=${option}")
        endif ()
        if (option MATCHES "^(--rules|--tuning)=(.*)$")
            set(flag "${CMAKE_MATCH_1}")
            set(file "${CMAKE_MATCH_2}")
            cmake_path(ABSOLUTE_PATH file)
            list(APPEND options "${flag}=${file}")
            list(APPEND ARG_DEPENDS "${file}")
        elseif (NOT option MATCHES "^--(rules|tuning)$")
            list(APPEND options "${option}")
        endif ()
        set(previous "${option}")
    endforeach ()
    set(depends "${Sylvite_EXECUTABLE}")
    foreach (file IN LISTS ARG_DEPENDS)
        cmake_path(ABSOLUTE_PATH file)
        list(APPEND depends "${file}")
    endforeach ()

    # Other libraries may be built beside this one, with Halide's own back end, so only its own files are searched.
    set(prefix "${Sylvite_EXECUTABLE}" halide --require ${options})
    foreach (extension IN ITEMS a lib o obj)
        list(APPEND prefix "--search=${library}.${extension}")
    endforeach ()
    list(APPEND prefix --)

    if (TARGET "${command}")
        get_property(generator TARGET "${command}" PROPERTY ALIASED_TARGET)
        if (NOT generator)
            set(generator "${command}")
        endif ()
        _Sylvite_replace_main("${generator}")
        if (has_main)
            list(TRANSFORM options PREPEND "--sylvite-option=")
            list(APPEND command "--sylvite=${Sylvite_EXECUTABLE}" ${options})
        else ()
            set(command ${prefix} "$<TARGET_FILE:${generator}>")
        endif ()
    else ()
        # A Python generator runs under `cmake -E env PYTHONPATH=... --`, which would undo Sylvite's addition to that.
        list(FIND command "--" end_of_environment)
        math(EXPR position "${end_of_environment} + 1")
        list(INSERT command ${position} ${prefix})
    endif ()
    set_target_properties("${library}" PROPERTIES Sylvite_COMMAND "${command}" Sylvite_DEPENDS "${depends}")
endfunction()
