// The sylvite program at the other end of a socket. On Linux this is quicker than the header's exchange of files, and
// lets the program start while Halide is still finding the kernels.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "compile.h"

namespace sylvite::detail {

// Compiles one module.
class Child {
public:
    Child(const Halide::Target &target, const Options &options) {
        int ends[2];
        int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? errno : 0;
        if (!error) {
            // If a standard stream is closed, what Halide prints must not end up among the kernels.
            socket = fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
            error = socket < 0 ? errno : start(module_command("-", target, options), ends[1]);
            close(ends[0]);
            close(ends[1]);
        }
        if (error) failure = cannot_run(options, error);
    }
    Child(const Child &) = delete;
    ~Child() {
        // The module has no kernels, or Halide has given up on it.
        if (id > 0 && !asked) kill(id, SIGKILL);
        if (socket >= 0) close(socket);
        while (id > 0 && waitpid(id, nullptr, 0) == -1 && errno == EINTR) {
        }
    }

    // Sends what a KernelWriter wrote. The answer is the HLSL and then the messages, each ended by a NUL.
    std::vector<char> compile(const std::string &kernels) {
        if (!failure.empty()) fail(failure);
        asked = true;
        for (size_t sent = 0; sent < kernels.size();) {
            ssize_t count = send(socket, kernels.data() + sent, kernels.size() - sent, MSG_NOSIGNAL);
            if (count < 0 && errno != EINTR) break;
            sent += std::max<ssize_t>(count, 0);
        }
        shutdown(socket, SHUT_WR);

        std::string answer;
        char part[16384];
        for (long ends = 0; ends < 2;) {
            ssize_t count = read(socket, part, sizeof part);
            if (count < 0 && errno == EINTR) continue;
            if (count <= 0) return delivered("", "");
            answer.append(part, count);
            ends += std::count(part, part + count, '\0');
        }
        return delivered(answer.c_str(), answer.c_str() + answer.find('\0') + 1);
    }

private:
    int socket = -1;
    pid_t id = 0;
    bool asked = false;
    std::string failure;

    // Returns 0 or an errno value.
    int start(const Command &command, int input) {
        // What the user's command preloads, Sylvite's own library included, is of no use to the compiler.
        std::vector<char *> variables;
        for (char **variable = environ; *variable; variable++) {
            if (!Halide::Internal::starts_with(*variable, "LD_PRELOAD=")) variables.push_back(*variable);
        }
        variables.push_back(nullptr);
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
        std::vector<char *> argv = words_of(command);
        pid_t started;
        int error = posix_spawnp(&started, argv[0], &actions, nullptr, argv.data(), variables.data());
        posix_spawn_file_actions_destroy(&actions);
        if (!error) id = started;
        return error;
    }
};

}  // namespace sylvite::detail
