// Hands a module's kernels to the sylvite program, and turns its answer into HLSL, warnings or a Halide error.
#pragma once

#include <Halide.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

#include "process.h"

namespace sylvite {

struct Options {
    // The sylvite program: a path, or a name to look up in PATH.
    std::filesystem::path program = "sylvite";
    // Options as for `sylvite halide`, such as {"-O0", "--save-ir", "kernels"}.
    std::vector<std::string> arguments;
};

namespace detail {

inline void fail(const std::string &message) {
#if HALIDE_VERSION_MAJOR >= 21
    _halide_user_error << message << "\n";
#else
    Halide::Internal::ErrorReport(__FILE__, __LINE__, nullptr, Halide::Internal::ErrorReport::User) << message << "\n";
#endif
}

inline void warn(const std::string &message) {
#if HALIDE_VERSION_MAJOR >= 21
    _halide_user_warning << message;
#else
    using Report = Halide::Internal::ErrorReport;
    Report(__FILE__, __LINE__, nullptr, Report::User | Report::Warning) << message;
#endif
}

inline Command module_command(const std::filesystem::path &folder, const Halide::Target &target,
                              const Options &options) {
    Command command = {options.program, "halide-module", folder, target.to_string(), "--allocates-scratch"};
    command.emplace_back("--halide-major=" + std::to_string(HALIDE_VERSION_MAJOR));
    command.emplace_back("--links-launcher");
    command.insert(command.end(), options.arguments.begin(), options.arguments.end());
    return command;
}

// The options, and a name for Sylvite to call the pipeline by in its messages.
inline Options naming(const std::string &pipeline, Options options) {
    options.arguments.push_back("--pipeline=" + pipeline);
    return options;
}

inline std::string cannot_run(const Options &options, int error) {
    return "Cannot run `" + options.program.string() + "`: " + std::generic_category().message(error) +
           ". Put Sylvite on PATH, or set sylvite::Options::program.";
}

// Raises the messages, as an error if there is no HLSL. The source ends with the NUL that Halide's runtime expects.
inline std::vector<char> delivered(const std::string &hlsl, const std::string &messages) {
    if (hlsl.empty()) fail(messages.empty() ? "Sylvite stopped early; see its standard error." : messages);
    if (!messages.empty()) warn(messages);
    return {hlsl.c_str(), hlsl.c_str() + hlsl.size() + 1};
}

// A new folder for the files that pass between Halide and Sylvite, removed with this object.
struct Exchange {
    std::filesystem::path folder;

    Exchange() {
        namespace fs = std::filesystem;
        std::random_device random;
        std::error_code error;
        fs::path parent = fs::temp_directory_path(error);
        while (!error) {
            folder = parent / ("sylvite-" + std::to_string(random()) + "-" + std::to_string(random()));
            if (fs::create_directory(folder, error)) break;
        }
        if (error) fail("Sylvite cannot create a temporary folder: " + error.message());
        fs::permissions(folder, fs::perms::owner_all, error);
    }
    Exchange(const Exchange &) = delete;
    ~Exchange() {
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }

    bool write(const char *name, const std::string &text) const {
        return bool(std::ofstream(folder / name, std::ios::binary).write(text.data(), text.size()).flush());
    }
    std::string read(const char *name) const {
        std::ostringstream text;
        text << std::ifstream(folder / name, std::ios::binary).rdbuf();
        return text.str();
    }
};

// Compiles what a KernelWriter wrote.
inline std::vector<char> compile(const std::string &kernels, const Halide::Target &target, const Options &options) {
    std::string hlsl, messages;
    {
        // Gone before any error is raised, since Halide may abort instead of throwing.
        Exchange exchange;
        if (!exchange.write("kernels", kernels)) {
            messages = "Sylvite cannot write to " + exchange.folder.string();
        } else if (int error = run(module_command(exchange.folder, target, options))) {
            messages = cannot_run(options, error);
        } else {
            hlsl = exchange.read("hlsl");
            messages = exchange.read("messages");
        }
    }
    return delivered(hlsl, messages);
}

}  // namespace detail
}  // namespace sylvite
