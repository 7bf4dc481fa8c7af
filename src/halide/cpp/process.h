// Runs a program without a shell.
#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#if defined(_WIN32)
#include <process.h>
#else
#include <spawn.h>
#include <sys/wait.h>
extern "C" char **environ;
#endif

namespace sylvite::detail {

// Paths are the standard library's strings in the system's own encoding.
using Command = std::vector<std::filesystem::path>;

#if defined(_WIN32)

// Windows passes one command line, which the child splits again. Backslashes are special only before a quote.
inline std::wstring quoted_for_windows(const std::wstring &word) {
    std::wstring text = L"\"";
    size_t backslashes = 0;
    for (wchar_t c : word) {
        if (c == L'"') text.append(backslashes + 1, L'\\');
        backslashes = c == L'\\' ? backslashes + 1 : 0;
        text += c;
    }
    return text.append(backslashes, L'\\') + L'"';
}

// Waits for the program. Returns 0 if it started, and otherwise an errno value.
inline int run(const Command &command) {
    std::vector<std::wstring> words;
    for (const auto &word : command) words.push_back(quoted_for_windows(word.native()));
    std::vector<const wchar_t *> argv;
    for (const auto &word : words) argv.push_back(word.c_str());
    argv.push_back(nullptr);
    return _wspawnvp(_P_WAIT, command[0].c_str(), argv.data()) == -1 ? errno : 0;
}

#else

inline std::vector<char *> words_of(const Command &command) {
    std::vector<char *> argv;
    for (const auto &word : command) argv.push_back(const_cast<char *>(word.c_str()));
    argv.push_back(nullptr);
    return argv;
}

// Waits for the program. Returns 0 if it started, and otherwise an errno value.
inline int run(const Command &command) {
    std::vector<char *> argv = words_of(command);
    pid_t child;
    if (int error = posix_spawnp(&child, argv[0], nullptr, nullptr, argv.data(), environ)) return error;
    while (waitpid(child, nullptr, 0) == -1 && errno == EINTR) {
    }
    return 0;
}

#endif

}  // namespace sylvite::detail
