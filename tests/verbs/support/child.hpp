// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A forked process that takes part in a check.
#pragma once

#include <array>
#include <functional>
#include <sys/wait.h>
#include <unistd.h>

#include "check.hpp"

namespace checks {

/// It can tell its parent numbers.
class Child {
public:
    explicit Child(const std::function<void(Child&)>& body) {
        EXPECT_OK(pipe(pipe_.data()));
        pid_ = fork();
        if (pid_ != 0) {
            close(pipe_[1]);
            return;
        }
        body(*this);
        std::_Exit(0);
    }

    Child(const Child&) = delete;
    ~Child() { close(pipe_[0]); }

    void tell(u32 number) const { EXPECT_EQ(write(pipe_[1], &number, sizeof(number)), 4); }

    u32 listen() const {
        u32 number = 0;
        EXPECT_EQ(read(pipe_[0], &number, sizeof(number)), 4);
        return number;
    }

    void join() const {
        int status = -1;
        waitpid(pid_, &status, 0);
        EXPECT_OK(status);
    }

private:
    std::array<int, 2> pipe_{};
    pid_t pid_;
};

} // namespace checks
